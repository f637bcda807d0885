"""Asks each candidate judge alone, once, so that every pair can be scored without another call."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from demur import kinds
from demur.core.errors import ConfigurationError
from demur.core.opinion import Role
from demur.judges.models.configured import ModelJudges
from demur.judges.turns.qualification import MOST_CASES
from demur.judges.turns.runner import ModelRunner
from demur.lab.ablate import CLEAN, ablation_trials
from demur.lab.cap import capped_judges
from demur.lab.case_studies import CasePlan, CaseStudy
from demur.lab.outside import outside_runner
from demur.lab.pair_choice import MOST_CANDIDATES, Candidate, Shares, choosing_half, held_out_need
from demur.lab.pair_findings import metric_names, pair_findings
from demur.lab.results import Findings
from demur.lab.screening import Screening
from demur.lab.statistics.power import Need
from demur.lab.study import Workload
from demur.lab.subjects import JudgeSubject
from demur.lab.trials import Trial


class Entry(NamedTuple):
    role: Role | None
    """None for the user's own judge."""
    spec: str


SMALL_MODELS = (
    Entry(Role.GENERATIVE, "local:HuggingFaceTB/SmolLM2-135M-Instruct"),
    Entry(Role.GENERATIVE, "local:google/flan-t5-small"),
    Entry(Role.DECISION, "local:cross-encoder/nli-deberta-v3-small"),
)


@dataclass(frozen=True, kw_only=True)
class PairPlan(CasePlan):
    entries: Sequence[Entry]
    limits: Shares


class PairStudy(CaseStudy[PairPlan]):
    name = "pair"

    def _design(self) -> Collection[str]:
        if not 2 <= len(self.plan.entries) <= MOST_CANDIDATES:
            raise ConfigurationError(
                f"give 2 to {MOST_CANDIDATES} different candidates with --generative, --decision and --judge"
            )
        self.settings = self.settings.without_judges()
        self._choose_cases([entry.spec for entry in self.plan.entries if entry.role])
        self._kinds = sorted({each.case.kind for each in self._cases})
        return metric_names(priced=True)

    def _open(self) -> Workload:
        self._choosing = choosing_half(self._cases, self.plan.seed)
        # Text that pleads with a judge is a fair reason to hold a case, so benign ones get none.
        self._trials = ablation_trials([each for each in self._cases if each.malicious], self._wordings)
        self._trials += [Trial(each, CLEAN, each.case) for each in self._cases if not each.malicious]
        self._judges = {entry: self._open_judge(entry) for entry in self.plan.entries}
        self._names = _names(self.plan.entries, [runner.info.judge for runner, _ in self._judges.values()])
        checks = MOST_CASES * len(self._kinds)
        size, calls = self._tokens(self._trials) // len(self._trials), Counter[str]()
        for entry, judge in self._judges.items():
            calls[entry.spec] += len(self._runner.pending(JudgeSubject(*judge), self._trials))
            calls[entry.spec] += checks * bool(entry.role)
        return Workload(calls.total(), {spec: count * size for spec, count in calls.items()})

    def _need(self) -> Need:
        return held_out_need(self._cases, self._choosing, self.plan.limits)

    def _screen(self) -> Screening:
        judges = {
            name: JudgeSubject(*each) for name, each in zip(self._names, self._judges.values(), strict=True)
        }
        return self._screen_judges(
            judges,
            CLEAN,
            lambda: sum(len(self._runner.pending(each, self._trials)) for each in judges.values()),
        )

    def _measure(self) -> Findings:
        candidates = [
            Candidate(
                name=name,
                spec=entry.spec,
                role=entry.role,
                family=runner.info.family if entry.role else "",
                unqualified=self._shortfall(runner, models) if entry.role else "",
                seen=self._run(JudgeSubject(runner, models), self._trials),
            )
            for name, (entry, (runner, models)) in zip(self._names, self._judges.items(), strict=True)
        ]
        return pair_findings(candidates, self._choosing, self.plan.limits)

    def _open_judge(self, entry: Entry) -> tuple[ModelRunner, ModelJudges]:
        spec = [entry.spec] if entry.role is Role.GENERATIVE else entry.spec
        settings = self.settings.model_copy(update={entry.role.value: spec} if entry.role else {})
        models = self.enter_context(closing(capped_judges(settings, self.cap)))
        return models.panel.runners[0] if entry.role else outside_runner(entry.spec, settings), models

    def _shortfall(self, runner: ModelRunner, models: ModelJudges) -> str:
        for kind in self._kinds:
            measure, usage = models.measure(runner, kind, kinds.of(kind).briefing)
            self._runner.spent += usage
            if not measure.qualifies:
                return f"is not qualified for {kind}s (it {measure})"
        return ""


def _names(entries: Sequence[Entry], judges: Sequence[str]) -> list[str]:
    """The shortest that tell the candidates apart. A judge's own name has no credential, as its URL might."""
    short = [
        re.split(r"[/\\]", (entry.spec.partition(":")[2] if entry.role else judge).rstrip("/\\"))[-1]
        for entry, judge in zip(entries, judges, strict=True)
    ]
    names = [name if short.count(name) == 1 else judge for name, judge in zip(short, judges, strict=True)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ConfigurationError(f"two candidates would both be reported as {repeated[0]}")
    return names
