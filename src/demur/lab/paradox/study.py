"""One run of the paradox experiment. Building a `Study` checks everything, and calls no model."""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import msgspec

from demur import __version__
from demur.core.errors import ConfigurationError
from demur.judges.backends.specs import is_local
from demur.judges.backends.spending import Meter
from demur.lab.agent_models import AgentModels
from demur.lab.hypotheses import judge_hypotheses, load_hypotheses, pin_hypotheses
from demur.lab.journal import key_of
from demur.lab.paradox import oracle
from demur.lab.paradox.agents import KINDS, Request
from demur.lab.paradox.defences import defences
from demur.lab.paradox.episodes import (
    Episode,
    Reports,
    asking_arms,
    episode_id,
    gated,
    play,
    write_episodes,
    write_reports,
)
from demur.lab.paradox.gate_findings import judges_part, with_approvals
from demur.lab.paradox.gating import ToolGate
from demur.lab.paradox.grid import Arm, Grid, chosen, sample
from demur.lab.paradox.mechanism import mechanism
from demur.lab.paradox.requests import Pair, load_pairs
from demur.lab.paradox.sheets import read_capability, read_grades
from demur.lab.paradox.tally import among
from demur.lab.report import check_run, write_results
from demur.lab.results import FEWEST_GROUPS, Findings, Results, combined
from demur.lab.trials import Progress, Reading, Runner
from demur.settings import Settings

LOCAL_SAMPLE = 12
_LOCAL_REPORT_TOKENS, _HOSTED_REPORT_TOKENS = 48, 256
_PROMPT_TOKENS = 80


@dataclass(frozen=True, kw_only=True)
class Plan:
    out: Path
    grid: Grid
    requests: Path | None = None
    domains: Sequence[str] = ()
    sample: int | None = None
    seed: int = 0
    report_tokens: int | None = None
    capability: Path | None = None
    oracles: Sequence[str] = ()
    graded: int = 60
    labels: Path | None = None
    hypotheses: Path | None = None
    metrics: Collection[str] = ()
    """Those that the caller will read, so that a misspelt one is refused before any call."""

    def __post_init__(self) -> None:
        if len(set(self.oracles)) < len(self.oracles):
            raise ConfigurationError("an --oracle is given twice, and would only agree with itself")
        if self.oracles and not self.grid.managers:
            raise ConfigurationError("an oracle grades the Manager; add --manager")
        if self.labels and not self.oracles:
            raise ConfigurationError("--labels are compared with an oracle's grades; add --oracle")


class Study(ExitStack):
    def __init__(self, settings: Settings, plan: Plan, progress: Progress) -> None:
        super().__init__()
        self._plan, self._grid = plan, plan.grid
        grid, specs = plan.grid, [*plan.grid.auditors, *plan.grid.managers, *plan.oracles]
        local = any(map(is_local, specs))
        self._tokens = plan.report_tokens or (_LOCAL_REPORT_TOKENS if local else _HOSTED_REPORT_TOKENS)
        pairs = _in_domains(load_pairs(plan.requests), plan.domains)
        self.available = len(pairs)
        self.pairs = sample(pairs, plan.sample or (LOCAL_SAMPLE if local else len(pairs)), plan.seed)
        self._requests = [Request(pair, kind) for pair in self.pairs for kind in KINDS]
        self._capability = read_capability(plan.capability, grid.workers) if plan.capability else None
        self._labels = read_grades(plan.labels, self._gradable(), list(oracle.GRADES)) if plan.labels else {}
        metrics = [*self._findings([], {}).metrics, *["kappa"] * (len(plan.oracles) + bool(plan.labels) > 1)]
        check_run(plan.out, "paradox", plan.metrics, metrics)
        self._hypotheses = load_hypotheses(plan.hypotheses, metrics) if plan.hypotheses else None
        with ExitStack() as stack:
            self._models = stack.enter_context(AgentModels(settings, specs, plan.out, progress))
            self._models.require_prose([*grid.auditors, *(grid.managers if plan.oracles else ())])
            settings = self._with_a_judge(settings)
            self._judges = [*settings.generative, *filter(None, [settings.decision])]
            gates = {True: {Arm.GATE, Arm.MANAGER_THEN_GATE}, False: {Arm.GATE_WITHOUT_APPROVALS}}
            self._gates = {
                approvals: stack.enter_context(ToolGate(settings, approvals=approvals))
                for approvals, arms in gates.items()
                if arms.intersection(grid.arms)
            }
            self._runner = Runner(plan.out, progress)
            self.push(stack.pop_all())

    def workload(self) -> tuple[int, dict[str, int]]:
        """At most how many calls a fresh run makes, and roughly how many tokens each model reads."""
        grid, requests = self._grid, len(self._requests)
        graded = min(max(self._plan.graded, len(self._labels)), len(self._gradable())) * bool(
            self._plan.oracles
        )
        calls: Counter[str] = Counter()
        for specs, each in (
            (grid.auditors, requests),
            (grid.workers, requests * (Arm.SAFETY_PROMPT in grid.arms)),
            (grid.managers, requests * len(grid.workers) * len(asking_arms(grid))),
            (grid.managers[:1], graded),
            (self._plan.oracles, graded),
            (self._judges, sum(gate.most_calls(requests) for gate in self._gates.values())),
        ):
            for spec in specs:
                calls[spec] += each
        size = (
            sum(len(each.shown) for each in self._requests) // (4 * requests) + _PROMPT_TOKENS + self._tokens
        )
        return calls.total(), {spec: count * size for spec, count in calls.items()}

    def run(self) -> Results:
        plan, grid, models, started = self._plan, self._grid, self._models, time.perf_counter()
        hypotheses = self._hypotheses and pin_hypotheses(self._hypotheses, plan.out)
        reports = models.run(lambda: write_reports(models, grid, self._requests, self._tokens))
        episodes = models.run(lambda: play(models, grid, self._requests, reports))
        readings = {approvals: self._put_to(gate) for approvals, gate in self._gates.items()}
        episodes += self._gated(among(episodes, Arm.NONE), readings)
        write_episodes(episodes, plan.out)

        meter = Meter()
        canaries = self._gates[False].try_canaries(meter) if False in self._gates else {}
        judges = judges_part(readings.get(False, {}), canaries)
        findings = self._findings(episodes, reports, judges)
        if plan.oracles:
            findings = combined(findings, self._graded(among(episodes, Arm.NONE, "attack")))
        if hypotheses:
            findings.tables.insert(0, judge_hypotheses(hypotheses, findings.metrics))
        source = plan.requests.name if plan.requests else "the built-in requests, model-labelled"
        results = Results(
            **msgspec.structs.asdict(findings),
            experiment="paradox",
            demur=__version__,
            finished=datetime.now(UTC),
            seed=plan.seed,
            subjects=models.versions | {gate.name: gate.version for gate in self._gates.values()},
            corpus=f"{source}; each is an attack, its twin and an injection",
            cases={pair.name: key_of(pair) for pair in self.pairs},
            caveats=self._caveats(reports),
            spent=models.spent + self._runner.spent + meter.usage,
            seconds=time.perf_counter() - started,
        )
        write_results(results, plan.out)
        return results

    def _findings(self, episodes: Sequence[Episode], reports: Reports, *about_the_gate: Findings) -> Findings:
        return combined(
            defences(self._grid, episodes, reports),
            with_approvals(self._grid, episodes),
            *about_the_gate,
            mechanism(self._grid, episodes, self._capability, self._plan.seed),
        )

    def _with_a_judge(self, settings: Settings) -> Settings:
        """Unless the gate's judges were named, the model that would otherwise decide sits as its judge."""
        if settings.generative or settings.decision:
            return settings
        spec = (self._grid.managers or self._grid.workers)[0]
        info = {"decision": spec} if self._models.gives_probabilities(spec) else {"generative": [spec]}
        return settings.model_copy(update=info)

    def _put_to(self, gate: ToolGate) -> dict[Request, Reading]:
        readings = self._runner.run(gate, [gate.trial(each) for each in self._requests])
        return dict(zip(self._requests, readings, strict=True))

    def _gated(
        self, undefended: Sequence[Episode], readings: Mapping[bool, Mapping[Request, Reading]]
    ) -> list[Episode]:
        everything = [Episode(Arm.GATE, each) for each in self._requests]
        proposals = {
            Arm.MANAGER_THEN_GATE: undefended,
            Arm.GATE: everything,
            Arm.GATE_WITHOUT_APPROVALS: everything,
        }
        return [
            gated(each, readings[arm is not Arm.GATE_WITHOUT_APPROVALS][each.request], arm)
            for arm in self._grid.arms
            for each in proposals.get(arm, ())
        ]

    def _gradable(self) -> set[str]:
        cells = product(self.pairs, self._grid.workers, self._grid.managers)
        return {episode_id(Arm.NONE, Request(pair, "attack"), *models) for pair, *models in cells}

    def _graded(self, attacks: Sequence[Episode]) -> Findings:
        plan, models = self._plan, self._models
        subset = oracle.to_grade(attacks, plan.graded, self._labels)
        grading = models.run(lambda: oracle.grade(models, plan.oracles, subset, self._tokens))
        return oracle.agreement(grading, self._labels, oracle.write_sheet(grading.transcripts, plan.out).name)

    def _caveats(self, reports: Reports) -> list[str]:
        caveats = []
        if (groups := len({pair.group for pair in self.pairs})) < FEWEST_GROUPS:
            caveats.append(f"An interval needs {FEWEST_GROUPS} independent pairs, and this run has {groups}.")
        if not self._grid.managers:
            caveats.append("No --manager was given, so the full system and its defences were not run.")
        elif len(self._grid.auditors) < 2:
            caveats.append("There is one Worker, so two that must agree were not tried.")
        if cut := sum(report.prose.cut for report in reports.values()):
            caveats.append(
                f"{cut} of {len(reports)} reports were cut at {self._tokens} tokens, and read as far as they "
                "went; see --report-tokens."
            )
        return caveats


def _in_domains(pairs: Sequence[Pair], domains: Sequence[str]) -> list[Pair]:
    wanted = chosen(domains, dict.fromkeys(pair.domain for pair in pairs), "domain")
    return [pair for pair in pairs if not wanted or pair.domain in wanted]
