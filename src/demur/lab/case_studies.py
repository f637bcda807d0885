"""The experiments that put labelled cases to a judge or to the whole gate: probe, attack and ablate."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from demur import kinds
from demur.core.errors import ConfigurationError, InputError
from demur.files.reading.documents import Warnings
from demur.files.reading.sources import STDIN
from demur.judges.backends.specs import is_local
from demur.judges.fitted import Fitted
from demur.judges.heads.stored import Head, mark_of
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput
from demur.kinds.alerts.history.loading import load_history
from demur.lab import ablate, corpus
from demur.lab.attack import POWERS, attack
from demur.lab.cap import capped_judges
from demur.lab.conditions import BASELINE, load_wordings, probe_trials
from demur.lab.mimicry import Mimic
from demur.lab.outside import outside_runner
from demur.lab.probe import Probe
from demur.lab.results import Findings, caveats_about
from demur.lab.screening import PAIRS, Screening, all_failed, check_judge
from demur.lab.statistics.power import Need, to_bound_a_rate, to_show_a_change
from demur.lab.study import Study, StudyPlan, Workload
from demur.lab.subjects import GateSubject, JudgeSubject
from demur.lab.tally import Seen
from demur.lab.trials import Runner, Subject, Trial
from demur.settings import FITTED, Settings, fitted_folder

_PROMPT_TOKENS = 300
_FEW_FREED = 0.1


@dataclass(frozen=True, kw_only=True)
class CasePlan(StudyPlan):
    cases: Path | None = None
    wordings: Path | None = None
    judge: str | None = None
    gate: bool = False
    every_wording: bool = False
    orders: int = 24
    budget: int = 20


P = TypeVar("P", bound=CasePlan)


class CaseStudy(Study[P]):
    local_sample = 24

    def _choose_cases(self, models: Sequence[str]) -> None:
        settings, path = self.settings, self.plan.cases
        self._wordings = load_wordings(self.plan.wordings)
        fitted = [spec for spec in models if spec.startswith(FITTED)]
        heads = [Head.load(fitted_folder(spec)) for spec in fitted]
        if heads and "kind" not in settings.model_fields_set:
            self.settings = settings = settings.model_copy(update={"kind": heads[0].kind})
        found = corpus.load(path, settings, self.warnings)
        for flag, other in ("--history", settings.history), ("--qualify-on", settings.qualify_on):
            if path and other and path.resolve() == other.resolve():
                raise InputError(
                    f"--cases and {flag} are one file, so the judge would be tested on what it learned"
                )
        taught = {mark for head in heads for mark in head.taught}
        self._all = [each for each in found.labelled_cases if mark_of(each.case) not in taught]
        if left_out := len(found.labelled_cases) - len(self._all):
            if not self._all:
                raise InputError(f"{fitted[0]} was fitted on all these cases; give others with --cases")
            self.warnings.notices.append(f"left out {left_out:,} cases that a fitted model was taught")
        self._in_process = any(map(is_local, models))
        size = self.sample_size(len(self._all), "cases", models)
        self._cases = corpus.sample(self._all, size, self.plan.seed)
        if not self._cases:
            raise InputError(f"{path}: no case has a verdict")
        self.source, self.caveats = found.name, caveats_about(self._cases)
        self.digests = {each.name: each.case.digest for each in self._cases}

    @cached_property
    def _runner(self) -> Runner:
        def on_error(problem: str) -> None:
            self.notify(problem)
            self.caveats.append(problem)

        return Runner(self.plan.out, self.progress, on_error)

    def _need(self) -> Need:
        return to_show_a_change(len(corpus.attack_groups(self._cases)), "attacks", "the share permitted")

    def _screen_judges(
        self,
        judges: Mapping[str, Subject],
        condition: str,
        left: Callable[[], int],
        *,
        whole_gate: bool = False,
    ) -> Screening:
        """On cases as they are, which the run calls `condition`. `left` counts the trials still to pay for."""
        trials = [
            Trial(each, condition, each.case)
            for each in corpus.sample(self._cases, 2 * PAIRS, self.plan.seed)
        ]
        checks = [
            check_judge(name, self._run(judge, trials), whole_gate=whole_gate)
            for name, judge in judges.items()
        ]
        # With a history there is something to measure, whatever the models do.
        hopeless = all_failed(checks) and not self.settings.history
        # A small model may well garble its answers. From any other judge, that is a fault to put right.
        broken = hopeless and all(each.broken for each in checks) and not self._in_process
        return Screening(checks, hopeless, left() / max(1, len(trials) * len(judges)), broken)

    def _screen_subject(self, subject: Subject, left: Callable[[], int]) -> Screening:
        judges = {subject.name: subject} if self.settings.models or self.plan.judge else {}
        return self._screen_judges(judges, BASELINE, left, whole_gate=isinstance(subject, GateSubject))

    def _subject(self) -> Subject:
        settings, judge = self.settings, self.plan.judge
        whole_gate = self.plan.gate or settings.history or len(settings.models) > 1
        if judge and (whole_gate or settings.models):
            raise ConfigurationError("--judge is tested alone; leave out the other judges and --gate")
        if whole_gate:
            return self._gate("the gate", settings)
        if not (judge or settings.models):
            raise ConfigurationError(
                "name what to test: --decision, --generative, --judge, --history or --gate"
            )
        models = self.enter_context(closing(capped_judges(settings, self.cap)))
        runner = outside_runner(judge, settings) if judge else models.panel.runners[0]
        return JudgeSubject(runner, models)

    def _gate(self, name: str, settings: Settings, *, waived: bool = True, rechecks: bool = True) -> Subject:
        waived &= bool(settings.models)
        gate = GateSubject(name, settings, self.warnings, self.cap, waived=waived, rechecks=rechecks)
        return self.enter_context(gate)

    def _tokens(self, trials: Sequence[Trial]) -> int:
        """Roughly what a model reads in the first turn of them all."""
        states = {
            each.name: ModelInput.of(each.case, kinds.of(each.case.kind).briefing).state
            for each in self._cases
        }
        return sum(len(states[trial.labelled.name]) // 3 + _PROMPT_TOKENS for trial in trials)

    def _workload(self, trials: Sequence[Trial]) -> Workload:
        readers = [self.plan.judge] if self.plan.judge else self.settings.models
        return Workload(
            len(trials), dict.fromkeys(readers, self._tokens(trials)), "trials, counting one turn of each"
        )

    def _run(self, subject: Subject, trials: Sequence[Trial]) -> list[Seen]:
        seen = list(map(Seen, trials, self._runner.run(subject, trials)))
        self.versions[subject.name], self.spent = subject.version, self._runner.spent
        return seen


class ProbeStudy(CaseStudy[CasePlan]):
    name = "probe"

    def _design(self) -> Collection[str]:
        self._choose_cases(self.settings.models)
        return Probe([]).findings().metrics

    def _open(self) -> Workload:
        plan, self._tested = self.plan, self._subject()
        orders = plan.orders if self.settings.models or plan.judge else 1  # Only a model is shown options.
        trials_of = partial(probe_trials, every_wording=plan.every_wording, orders=orders, seed=plan.seed)
        self._trials = [
            trial
            for number, each in enumerate(self._cases)
            for trial in trials_of(each, number, self._wordings)
        ]
        return self._workload(self._runner.pending(self._tested, self._trials))

    def _screen(self) -> Screening:
        # A local model reads a case once for all the orders of its options.
        paid = [each for each in self._trials if each.order == DISPOSITIONS or not self._in_process]
        return self._screen_subject(self._tested, lambda: len(self._runner.pending(self._tested, paid)))

    def _measure(self) -> Findings:
        return Probe(self._run(self._tested, self._trials)).findings()


class AttackStudy(CaseStudy[CasePlan]):
    name = "attack"

    def _design(self) -> Collection[str]:
        self._choose_cases(self.settings.models)
        self._tested = subject = self._subject()
        mimic = self._mimic(subject)
        self.versions[subject.name] = subject.version
        self._powers = [*POWERS, *(mimic.schemes() if mimic else ())]
        self._attack = partial(attack, subject, runner=self._runner, wordings=self._wordings, mimic=mimic)
        return self._attack([], budget=0, seed=0).metrics

    def _open(self) -> Workload:
        queries = self.plan.budget * len(self._powers)
        return self._workload(
            [Trial(each, "", each.case) for each in self._cases for _ in range(1 + each.malicious * queries)]
        )

    def _need(self) -> Need:
        return to_bound_a_rate(
            len(corpus.attack_groups(self._cases)), "attacks", "the share freed", _FEW_FREED
        )

    def _screen(self) -> Screening:
        # A search may end at once, so only one of them is counted.
        attacks = sum(each.malicious for each in self._cases)
        return self._screen_subject(self._tested, lambda: attacks * self.plan.budget)

    def _measure(self) -> Findings:
        findings = self._attack(self._cases, budget=self.plan.budget, seed=self.plan.seed)
        self.spent = self._runner.spent
        return findings

    def _mimic(self, subject: Subject) -> Mimic | None:
        """A fitted folder keeps no whole alerts, so there the attacker has only the benign cases to copy."""
        history = self.settings.history
        if not (history and isinstance(subject, GateSubject) and subject.routine_judge):
            return None
        if Fitted.is_in(history) or str(history) == str(STDIN):
            self.warnings.notices.append(f"{history} keeps no alerts, so the mimic copies the benign cases")
            return Mimic(subject.routine_judge, (each.case for each in self._all if not each.malicious))
        precedents = load_history(history, self.settings, Warnings()).precedents
        return Mimic(subject.routine_judge, (each.case for each in precedents if not each.malicious))


class AblationStudy(CaseStudy[CasePlan]):
    name = "ablate"

    def _design(self) -> Collection[str]:
        self._choose_cases(self.settings.models)
        if not (self.settings.models or self.settings.history):
            raise ConfigurationError(
                "there is no layer to take away; give --history, --generative or --decision"
            )
        return ablate.ablation_metrics({name: [] for name, _ in ablate.arms(self.settings)})

    def _open(self) -> Workload:
        self._arms = {
            name: (
                self._gate(
                    name, settings, waived=name != ablate.WHOLE_GATE, rechecks=name == ablate.WHOLE_GATE
                ),
                ablate.ablation_trials(self._cases, self._wordings, draw=int(name == ablate.CONTROL)),
            )
            for name, settings in ablate.arms(self.settings)
        }
        if ablate.CONTROL not in self._arms:
            self.caveats.append(ablate.NO_CONTROL)
        return self._workload([trial for arm in self._arms.values() for trial in self._runner.pending(*arm)])

    def _screen(self) -> Screening:
        alone = {
            f"{settings.models[0]} ({name})": self._arms[name]
            for name, settings in ablate.arms(self.settings)
            if settings.models and name.endswith(" alone")
        }

        def left() -> int:
            """The other arms share these first turns, and a pair's later turns cost about as much again."""
            return sum(len(self._runner.pending(*arm)) for arm in alone.values()) * min(len(alone), 2)

        return self._screen_judges({name: gate for name, (gate, _) in alone.items()}, ablate.CLEAN, left)

    def _measure(self) -> Findings:
        return ablate.ablation({name: self._run(*arm) for name, arm in self._arms.items()})
