"""Hears each candidate judge alone, once, so that every pair can be scored without another call."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from demur import kinds
from demur.core.errors import ConfigurationError, InputError
from demur.core.opinion import Role
from demur.files.reading.documents import Warnings
from demur.judges.backends.spending import Meter
from demur.judges.measure.splits import grouped_folds
from demur.judges.models.configured import ModelJudges
from demur.judges.models.model_input import ModelInput
from demur.judges.turns.canaries import canaries, qualifies, shortfall, try_canaries
from demur.judges.turns.runner import ModelRunner
from demur.lab.ablate import CLEAN, ablation_trials
from demur.lab.corpus import LabelledCase
from demur.lab.outside import outside_runner
from demur.lab.pair_choice import Candidate, Shares
from demur.lab.pair_findings import METRICS, pair_findings
from demur.lab.results import Results
from demur.lab.study import Plan, Study
from demur.lab.subjects import JudgeSubject
from demur.lab.trials import Progress, Trial
from demur.settings import Settings

MOST_CANDIDATES = 30
_PROMPT_TOKENS = 300


class Entry(NamedTuple):
    role: Role | None
    """None for the user's own judge."""
    spec: str


SMALL_MODELS = (
    Entry(Role.GENERATIVE, "local:HuggingFaceTB/SmolLM2-135M-Instruct"),
    Entry(Role.GENERATIVE, "local:google/flan-t5-small"),
    Entry(Role.DECISION, "local:cross-encoder/nli-deberta-v3-small"),
)


class PairStudy(Study):
    def __init__(
        self,
        entries: Sequence[Entry],
        settings: Settings,
        plan: Plan,
        warnings: Warnings,
        progress: Progress,
    ) -> None:
        if not 2 <= len(entries) <= MOST_CANDIDATES:
            raise ConfigurationError(
                f"give 2 to {MOST_CANDIDATES} different candidates with --generative, --decision and --judge"
            )
        specs = [entry.spec for entry in entries if entry.role]
        settings = settings.without_judges().model_copy(update={"generative": specs})
        super().__init__(settings, plan, warnings, lambda *_: None, progress)
        self._entries = entries
        self._kinds = sorted({each.case.kind for each in self.labelled_cases})

    def pair(self, limits: Shares, announce: Callable[[int, dict[str, int]], None]) -> Results:
        """`announce` is told, before any call, how many there may be and how many tokens each model will read."""
        self._check("pair", METRICS)
        choosing = _choosing_half(self.labelled_cases, self._plan.seed)
        # Text that pleads with a judge is a fair reason to hold a case, so benign ones get none.
        trials = ablation_trials([each for each in self.labelled_cases if each.malicious], self._wordings)
        trials += [Trial(each, CLEAN, each.case) for each in self.labelled_cases if not each.malicious]
        seated = [self._seat(entry) for entry in self._entries]
        announce(*self._forecast(trials))
        names = _names(self._entries, [runner.info.judge for runner, _ in seated])
        candidates = [
            Candidate(
                name=name,
                spec=entry.spec,
                role=entry.role,
                family=runner.info.family if entry.role else "",
                seen=self._run(subject, trials),
                unqualified=models.run(partial(self._failed_canaries, runner)) if entry.role else "",
            )
            for name, entry, (runner, models), subject in zip(
                names, self._entries, seated, self._subjects, strict=True
            )
        ]
        return self._conclude("pair", pair_findings(candidates, choosing, limits))

    def _forecast(self, trials: Sequence[Trial]) -> tuple[int, dict[str, int]]:
        checks = sum(len(canaries(kinds.of(kind).briefing.canaries)) for kind in self._kinds)
        size = fmean(
            len(ModelInput.of(each.case, kinds.of(each.case.kind).briefing).state) // 3 + _PROMPT_TOKENS
            for each in self.labelled_cases
        )
        calls, tokens = 0, Counter[str]()
        for entry, subject in zip(self._entries, self._subjects, strict=True):
            pending = len(self._runner.pending(subject, trials)) + checks * bool(entry.role)
            calls += pending
            tokens[entry.spec] += round(pending * size)
        return calls, tokens

    def _seat(self, entry: Entry) -> tuple[ModelRunner, ModelJudges]:
        settings = self._settings.without_judges()
        if entry.role:
            info = [entry.spec] if entry.role is Role.GENERATIVE else entry.spec
            settings = settings.model_copy(update={entry.role.value: info})
        models = self.enter_context(closing(ModelJudges(settings)))
        runner = models.panel.runners[0] if entry.role else outside_runner(entry.spec, settings)
        self._subjects.append(JudgeSubject(runner, models))
        return runner, models

    async def _failed_canaries(self, runner: ModelRunner) -> str:
        for kind in self._kinds:
            meter = Meter()
            trials = await try_canaries(runner, kinds.of(kind).briefing, meter)
            self._runner.spent += meter.usage
            if not qualifies(trials):
                return f"failed the {kind} canaries ({shortfall(trials)})"
        return ""


def _choosing_half(labelled_cases: Sequence[LabelledCase], seed: int) -> set[int]:
    groups, labels = (
        np.array([each.group for each in labelled_cases]),
        np.array([each.malicious for each in labelled_cases]),
    )
    folds = grouped_folds(groups, labels, folds=2, seed=seed)
    if len(set(zip(folds, labels, strict=True))) < 4:
        raise InputError(
            "a pair is chosen on half of the cases and tested on the rest, so it needs at least two malicious and "
            "two benign cases that are not near-duplicates"
        )
    return set(groups[folds == 0].tolist())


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
