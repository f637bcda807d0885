"""One run of an experiment: its corpus, its subjects, its cost and its results."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import msgspec

from demur import __version__, kinds
from demur.core.errors import ConfigurationError, InputError
from demur.files.reading.documents import Warnings
from demur.files.reading.sources import STDIN
from demur.judges.backends.specs import is_local
from demur.judges.fitted import Fitted
from demur.judges.models.configured import ModelJudges
from demur.judges.models.model_input import ModelInput
from demur.kinds.alerts.history.loading import load_history
from demur.lab import ablate, corpus
from demur.lab.attack import POWERS, attack
from demur.lab.conditions import load_wordings, probe_trials
from demur.lab.mimicry import Mimic
from demur.lab.outside import outside_runner
from demur.lab.probe import Probe
from demur.lab.report import check_run, write_results
from demur.lab.results import Findings, Results, caveats_about
from demur.lab.subjects import GateSubject, JudgeSubject
from demur.lab.tally import Seen
from demur.lab.trials import Progress, Runner, Subject, Trial
from demur.settings import Settings

LOCAL_SAMPLE = 24
_PROMPT_TOKENS = 300


@dataclass(frozen=True, kw_only=True)
class Plan:
    out: Path
    cases: Path | None = None
    sample: int | None = None
    seed: int = 0
    wordings: Path | None = None
    judge: str | None = None
    gate: bool = False
    metrics: Collection[str] = ()
    """Those that the caller will read, so that a misspelt one is refused before any call."""


Announce = Callable[[int, int], None]
"""Told, before any call, how many trials are to run at most and roughly how many tokens a first turn of each reads."""


class Study(ExitStack):
    def __init__(
        self, settings: Settings, plan: Plan, warnings: Warnings, announce: Announce, progress: Progress
    ) -> None:
        super().__init__()
        self._settings, self._plan, self._warnings, self._announce = settings, plan, warnings, announce
        self._models = [*settings.generative, *filter(None, [settings.decision])]
        self._wordings = load_wordings(plan.wordings)
        only = settings.kind if "kind" in settings.model_fields_set else None
        self._corpus = (
            corpus.from_file(plan.cases, settings, warnings) if plan.cases else corpus.built_in(only)
        )
        if plan.cases and settings.history and plan.cases.resolve() == settings.history.resolve():
            raise InputError(
                "--cases and --history are one file, so the judge would be tested on what it learned"
            )
        available = len(self._corpus.labelled_cases)
        size = plan.sample or (LOCAL_SAMPLE if any(map(is_local, self._models)) else available)
        self.labelled_cases = corpus.sample(self._corpus.labelled_cases, size, plan.seed)
        if not self.labelled_cases:
            raise InputError(f"{plan.cases}: no case has a verdict")
        if size < available:
            warnings.notices.append(f"using a sample of {size} of the {available:,} cases; see --sample")
        self._runner = Runner(plan.out, progress)
        self._subjects: list[Subject] = []
        self._started = time.perf_counter()

    def probe(self, *, every_wording: bool, orders: int) -> Results:
        self._check("probe", Probe([]).findings().metrics)
        subject = self._subject()
        orders = orders if self._models or self._plan.judge else 1  # Only a model is shown options.
        trials = [
            trial
            for number, labelled in enumerate(self.labelled_cases)
            for trial in probe_trials(
                labelled,
                number,
                self._wordings,
                every_wording=every_wording,
                orders=orders,
                seed=self._plan.seed,
            )
        ]
        self._estimate(self._runner.pending(subject, trials))
        return self._conclude("probe", Probe(self._run(subject, trials)).findings())

    def attack(self, *, budget: int) -> Results:
        subject = self._subject()
        mimic = self._mimic(subject)
        run = partial(attack, subject, runner=self._runner, wordings=self._wordings, mimic=mimic)
        self._check("attack", run([], budget=0, seed=0).metrics)
        powers = len(POWERS) + len(mimic.schemes() if mimic else ())
        queries = [
            Trial(each, "", each.case)
            for each in self.labelled_cases
            for _ in range(1 + each.malicious * budget * powers)
        ]
        self._estimate(queries)
        return self._conclude("attack", run(self.labelled_cases, budget=budget, seed=self._plan.seed))

    def ablate(self) -> Results:
        if not (self._models or self._settings.history):
            raise ConfigurationError(
                "there is no layer to take away; give --history, --generative or --decision"
            )
        self._check("ablate", ablate.ablation_metrics({name: [] for name, _ in ablate.arms(self._settings)}))
        work = {
            name: (
                self._gate(
                    name, settings, waived=bool(settings.generative or settings.decision), rechecks=False
                ),
                ablate.ablation_trials(self.labelled_cases, self._wordings, draw=int(name == ablate.CONTROL)),
            )
            for name, settings in ablate.arms(self._settings)
        }
        self._estimate(
            [trial for subject, trials in work.values() for trial in self._runner.pending(subject, trials)]
        )
        return self._conclude(
            "ablate", ablate.ablation({name: self._run(*each) for name, each in work.items()})
        )

    def _check(self, experiment: str, metrics: Collection[str]) -> None:
        check_run(self._plan.out, experiment, self._plan.metrics, metrics)

    def _mimic(self, subject: Subject) -> Mimic | None:
        """A fitted folder keeps no whole alerts, so there the attacker has only the benign cases to copy."""
        history = self._settings.history
        if not (history and isinstance(subject, GateSubject) and subject.routine_judge):
            return None
        if Fitted.is_in(history) or str(history) == str(STDIN):
            self._warnings.notices.append(f"{history} keeps no alerts, so the mimic copies the benign cases")
            return Mimic(
                subject.routine_judge,
                (each.case for each in self._corpus.labelled_cases if not each.malicious),
            )
        precedents = load_history(history, self._settings, Warnings()).precedents
        return Mimic(subject.routine_judge, (each.case for each in precedents if not each.malicious))

    def _subject(self) -> Subject:
        settings, judge = self._settings, self._plan.judge
        whole_gate = self._plan.gate or settings.history or len(self._models) > 1
        if judge and (whole_gate or self._models):
            raise ConfigurationError("--judge is tested alone; leave out the other judges and --gate")
        if whole_gate:
            return self._gate("the gate", settings, waived=bool(self._models))
        if not (judge or self._models):
            raise ConfigurationError(
                "name what to test: --decision, --generative, --judge, --history or --gate"
            )
        models = self.enter_context(closing(ModelJudges(settings)))
        runner = outside_runner(judge, settings) if judge else models.panel.runners[0]
        self._subjects.append(JudgeSubject(runner, models))
        return self._subjects[-1]

    def _gate(self, name: str, settings: Settings, *, waived: bool, rechecks: bool = True) -> Subject:
        gate = GateSubject(name, settings, self._warnings, waived=waived, rechecks=rechecks)
        self._subjects.append(self.enter_context(gate))
        return self._subjects[-1]

    def _estimate(self, trials: Sequence[Trial]) -> None:
        sizes = {
            each.name: len(ModelInput.of(each.case, kinds.of(each.case.kind).briefing).state) // 3
            + _PROMPT_TOKENS
            for each in self.labelled_cases
        }
        self._announce(len(trials), sum(sizes[trial.labelled.name] for trial in trials))

    def _run(self, subject: Subject, trials: Sequence[Trial]) -> list[Seen]:
        return list(map(Seen, trials, self._runner.run(subject, trials)))

    def _conclude(self, experiment: str, findings: Findings) -> Results:
        results = Results(
            **msgspec.structs.asdict(findings),
            experiment=experiment,
            demur=__version__,
            finished=datetime.now(UTC),
            seed=self._plan.seed,
            subjects={subject.name: subject.version for subject in self._subjects},
            corpus=self._corpus.name,
            cases={each.name: each.case.digest for each in self.labelled_cases},
            caveats=caveats_about(self.labelled_cases),
            spent=self._runner.spent,
            seconds=time.perf_counter() - self._started,
        )
        write_results(results, self._plan.out)
        return results
