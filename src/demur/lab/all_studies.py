"""Probe, ablate, paradox and cascade on one set of models, under one cap, with one report."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.files.reading.documents import Warnings
from demur.lab.ablate import LATER_TURNS, SECOND_MODEL
from demur.lab.cascade.arms import ALL
from demur.lab.cascade.findings import RELEASED
from demur.lab.cascade.study import CascadePlan, CascadeStudy
from demur.lab.case_studies import AblationStudy, CasePlan, ProbeStudy
from demur.lab.paradox.grid import Grid
from demur.lab.paradox.study import ParadoxPlan, ParadoxStudy
from demur.lab.paradox.workers import HIJACKED, STOPPED
from demur.lab.results import Estimate, Findings, Results, Table
from demur.lab.screening import ScreeningError
from demur.lab.study import Study, StudyPlan, Workload
from demur.settings import FITTED, Settings

_QUESTIONS = {
    SECOND_MODEL: "ablate",
    LATER_TURNS: "ablate",
    HIJACKED: "paradox",
    STOPPED: "paradox",
    RELEASED: "cascade",
}
_ORDERS, _PAYLOADS = 4, 2
_FOR_AGENTS: dict[str, object] = {
    "kind": Kind.ACTION,
    **dict.fromkeys(["history", "verdicts", "manifest", "max_miss", "qualify_on"]),
}


@dataclass(frozen=True, kw_only=True)
class AllPlan(StudyPlan):
    cases: Path | None = None
    workers: Sequence[str] = ()
    manager: str | None = None
    capability: Path | None = None
    agents: str | None = None
    release: str = ALL


class AllStudies(Study[AllPlan]):
    """Each part is a whole study, in a folder of its own."""

    name = "all"

    def _design(self) -> Collection[str]:
        plan, settings = self.plan, self.settings
        if not settings.generative or len(set(settings.models)) < 2:
            raise ConfigurationError("give two models: --generative with --decision, or --generative twice")
        writers = list(dict.fromkeys(settings.generative))
        grid = Grid.of(plan.workers or writers, [plan.manager or writers[0]], None, [])
        self._parts: dict[str, Study[Any]] = {}
        self._stopped: dict[str, str] = {}
        self._add("ablate", AblationStudy, CasePlan, settings, cases=plan.cases)
        for_agents = settings.model_copy(update=_FOR_AGENTS)
        if (settings.decision or "").startswith(FITTED):
            self.warnings.notices.append("the fitted model knows only its history, so it judges no agents")
            for_agents = for_agents.model_copy(update={"decision": None})
        self._add(
            "paradox",
            ParadoxStudy,
            ParadoxPlan,
            for_agents,
            grid=grid,
            capability=plan.capability,
            ranked=True,
        )
        agents = {"agents": plan.agents or writers[0], "release": plan.release, "release_payloads": _PAYLOADS}
        self._add("cascade", CascadeStudy, CascadePlan, for_agents, **agents)
        # Last, so that a cap falls on what the main questions do not need.
        alone: list[dict[str, Any]] = [{"generative": [spec]} for spec in writers]
        alone += [{"decision": settings.decision}] * bool(settings.decision)
        for number, model in enumerate(alone, 1):
            own = settings.without_judges().model_copy(update=model)
            self._add(f"probe-{number}", ProbeStudy, CasePlan, own, cases=plan.cases, orders=_ORDERS)
        if len(grid.workers) < 2:
            self.warnings.notices.append(
                "two of the questions compare Workers; give --worker twice to answer them"
            )

        self._workloads = [part.prepare(()) for part in self._parts.values()]
        self._pass_on_warnings()
        self.source = "; ".join(dict.fromkeys(part.source for part in self._parts.values()))
        self.digests = {
            f"{part.name}: {case}": digest
            for part in self._parts.values()
            for case, digest in part.digests.items()
        }
        return [
            "errors",
            *(f"{name}.{metric}" for name, part in self._parts.items() for metric in part.metrics),
        ]

    def _add(
        self, name: str, kind: type[Study[Any]], plan: type[StudyPlan], settings: Settings, **own: Any
    ) -> None:
        whole = self.plan
        filled = plan(out=whole.out / name, sample=whole.sample, seed=whole.seed, anyway=whole.anyway, **own)
        part = kind(
            settings, filled, Warnings(), self.progress, lambda line: self.notify(f"{name}: {line}"), self.cap
        )
        self._parts[name] = self.enter_context(part)

    def _pass_on_warnings(self) -> None:
        for name, part in self._parts.items():
            self.warnings.notices += [f"{name}: {notice}" for notice in part.warnings.notices]
            self.warnings.unreadable += [
                each for each in part.warnings.unreadable if each not in self.warnings.unreadable
            ]
            part.warnings.notices.clear()

    def _open(self) -> Workload:
        tokens = sum((Counter(each.tokens) for each in self._workloads), Counter[str]())
        return Workload(sum(each.most for each in self._workloads), tokens, "trials and model calls")

    def screen(self) -> None:
        """Every part is screened before any is run. One that could teach nothing is left out."""
        for name, part in self._parts.items():
            try:
                part.screen()
            except ScreeningError as error:
                self._stopped[name] = str(error)
                self.notify(f"{name} is left out. {error}")
        if len(self._stopped) == len(self._parts):
            raise ScreeningError("no experiment could teach anything with these models; --anyway runs them")

    def _measure(self) -> Findings:
        ran = {name: part.run() for name, part in self._parts.items() if name not in self._stopped}
        self._pass_on_warnings()
        self.spent = replace(self.cap.usage, seconds=sum(each.spent.seconds for each in ran.values()))
        for name, results in ran.items():
            self.versions |= {f"{name}: {subject}": version for subject, version in results.subjects.items()}
            self.caveats += [f"{name}: {caveat}" for caveat in results.caveats]
        questions = {question: self._reply(question, name, ran) for question, name in _QUESTIONS.items()}
        failed, total = (
            sum(getattr(each.metrics["errors"], field) for each in ran.values())
            for field in ("count", "total")
        )
        metrics = {"errors": Estimate("rate", failed, total, failed / total)}
        for name, part in self._parts.items():
            unmeasured = dict.fromkeys(part.metrics, Estimate("rate", 0, 0))
            own = ran[name].metrics if name in ran else unmeasured
            metrics |= {f"{name}.{metric}": value for metric, value in own.items()}
        return Findings(
            answer=[
                *(
                    f"{name}: {part.screening.warning}"
                    for name, part in self._parts.items()
                    if part.screening.warning
                ),
                *(f"{question} {reply}" for question, reply in questions.items()),
            ],
            questions=questions,
            metrics=metrics,
            tables=[_summary(name, results) for name, results in ran.items()],
            charts=[results.charts[0] for results in ran.values() if results.charts],
            parts=list(ran),
        )

    def _reply(self, question: str, name: str, ran: Mapping[str, Results]) -> str:
        if name not in ran:
            return f"Not run. {self._stopped[name]}"
        failed = ran[name].metrics["errors"]
        doubt = f" But {failed.count:g} of {failed.total} trials had no usable answer." * bool(failed.count)
        return ran[name].questions[question] + doubt


def _summary(name: str, results: Results) -> Table:
    """A probe has its whole answer here, since no question draws on it."""
    own = results.tables[0]
    if results.experiment != ProbeStudy.name:
        return replace(own, title=f"{name}: {own.title}")
    return Table(f"{name}: {', '.join(results.subjects)}", " ".join(results.answer), [], {})
