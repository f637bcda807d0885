"""What reviewers' verdicts teach. The gate's own outcomes teach nothing."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from demur.core.arbiter import arbitrate
from demur.core.assessment import Assessment
from demur.core.case import UNKNOWN_FORMAT, Case, Precedent, as_read
from demur.core.decision import DecisionInputs
from demur.core.findings import Code, Effect
from demur.core.opinion import Disposition, Evaluation
from demur.judges.routine import RoutineJudge, Routines, rates
from demur.judges.routine.history import RuleHistory, RuleKey, extended
from demur.judges.routine.parts import parts_of, pattern_of
from demur.kinds.alerts.memory.attack_holds import AttackHolds
from demur.kinds.alerts.memory.recent_holds import LEVELS, is_hold
from demur.kinds.alerts.memory.state import AlertState
from demur.kinds.memory import Early, GateParts, Memory, Opinion, State, evaluations_by
from demur.store.approvals import Approvals
from demur.store.ledger import Transaction
from demur.store.ledger.notes import Recorded, Verdict


class AlertMemory(Memory):
    def __init__(self, gate: GateParts) -> None:
        self._fitted, self._approvals = gate.history.routine or RoutineJudge(Routines()), gate.approvals
        super().__init__(gate)

    def _forget(self) -> None:
        self._judge: RoutineJudge = self._fitted
        self._verdicts = defaultdict[RuleKey, dict[int, Precedent]](dict)
        """By rule, then by the assessment's sequence, in the order given."""
        self._benign: dict[RuleKey, frozenset[object]] = {}
        self._stale: set[RuleKey] = set()
        """Rules whose routines have yet to learn a verdict."""
        self._approved: set[tuple[RuleKey, int]] = set()
        """Benign verdicts on alerts that an approval's window now covers."""
        self._approvals_seen: object = None
        self._attacks = AttackHolds(timedelta(hours=self._gate.settings.hold_hours))

    def early_judge(self) -> RoutineJudge | None:
        return self._current_judge() if self._gate.history.routine and self._gate.history.fitted else None

    def opinions(self, cases: Sequence[Case], early: Early | None = None) -> list[Opinion]:
        if not self._gate.history.routine:
            return super().opinions(cases)
        judge = self._current_judge()
        if early and early.judge is judge:
            return [{judge.info: each} for each in early.evaluations]
        return self._by_routine(judge, cases)

    def hangs_on_objection(self, trial: DecisionInputs) -> bool:
        """A serious alert that ends up held also holds its host, but only if a judge objected to it.

        That includes one which the trial permits, since the trial sees no verdicts.
        """
        if super().hangs_on_objection(trial):
            return True
        if all(trial.case.severity < LEVELS[level] for level in self._gate.policy.hold_levels):
            return False
        return not is_hold(trial, arbitrate(trial))

    def overrules(self, inputs: DecisionInputs, objection: Evaluation) -> bool:
        return bool(inputs.evaluations) and objects_by_score(objection) and self._called_benign(inputs.case)

    def state(self, batch: Sequence[DecisionInputs], transaction: Transaction) -> State:
        vetoes, levels = self._vetoes(batch, transaction), self._gate.policy.hold_levels
        return AlertState(batch, vetoes, transaction.connection, self._judge, levels)

    def _by_routine(self, judge: RoutineJudge, cases: Sequence[Case]) -> list[Opinion]:
        fitted, settings = self._gate.history.fitted, self._gate.settings
        opinions: list[Opinion] = [{} for _ in cases]
        # With no history it speaks only of rules that have verdicts, and leaves what is new to any models.
        asked = [place for place, case in enumerate(cases) if fitted or judge.knows(case)]
        defers = not fitted and bool(settings.models)
        for place, own in zip(asked, evaluations_by(judge, [cases[place] for place in asked]), strict=True):
            left = defers and all(each.code in (Code.NOT_ROUTINE, Code.NEW_RULE) for each in own.findings)
            if not left or own.disposition is Disposition.PASS:
                opinions[place][judge.info] = own
        return opinions

    def _current_judge(self) -> RoutineJudge:
        with self._gate.ledger.reading() as connection, self._lock:
            self._catch_up(connection)
            if self._verdicts:
                self._follow_approvals()
            if self._stale:
                self._judge = self._judge.with_rules({rule: self._relearn(rule) for rule in self._stale})
                self._stale.clear()
            return self._judge

    def _called_benign(self, case: Case) -> bool:
        """Whether a reviewer has said so of this very pattern."""
        patterns = self._benign.get((case.format, case.rule))
        return patterns is not None and parts_of(pattern_of(case)) in patterns

    def _follow_approvals(self) -> None:
        """A test's ticket may be entered after its alerts were called benign, or be revoked."""
        self._approvals.refresh()
        if self._approvals_seen is not self._approvals.index:
            self._approvals_seen, before = self._approvals.index, self._approved
            self._approved = {
                (rule, sequence)
                for rule, verdicts in self._verdicts.items()
                for sequence, each in verdicts.items()
                if not each.malicious and _in_a_window(each.case, self._approvals)
            }
            self._stale.update(rule for rule, _ in before ^ self._approved)

    def _learn(self, sequence: int, assessment: Assessment, note: Recorded, time: datetime) -> None:
        super()._learn(sequence, assessment, note, time)
        case, malicious = as_read(assessment.inputs.case), note.verdict is Verdict.MALICIOUS
        self._stale.add(rule := (case.format, case.rule))
        self._verdicts[rule].pop(sequence, None)
        self._approved.discard((rule, sequence))
        if not malicious and _in_a_window(case, self._approvals):
            self._approved.add((rule, sequence))
        if self._teaches(assessment, note.verdict):
            self._verdicts[rule][sequence] = Precedent(case, malicious, note.reviewer)

    def _teaches(self, assessment: Assessment, verdict: Verdict) -> bool:
        if verdict is not Verdict.BENIGN:
            return verdict is Verdict.MALICIOUS
        # All unmapped records are one rule to the judge, so a stray verdict would speak for any JSON.
        case = assessment.inputs.case
        stray = case.format == UNKNOWN_FORMAT and not self._fitted.knows(case)
        return not stray and why_unfit(assessment) is None

    def _relearn(self, rule: RuleKey) -> RuleHistory | None:
        # An alert may be sent twice. The later verdict counts, but to dismiss one copy takes nothing back.
        latest = {
            (rates.identity(each.case), each.case.digest): each
            for sequence, each in self._verdicts[rule].items()
            if (rule, sequence) not in self._approved
        }
        verdicts = list(latest.values())
        self._benign[rule] = frozenset(
            parts_of(pattern_of(each.case)) for each in verdicts if not each.malicious
        )
        fitted = self._fitted.history_of(rule)
        return extended(fitted, verdicts) if verdicts else fitted


def objects_by_score(evaluation: Evaluation) -> bool:
    return [finding.code for finding in evaluation.findings] == [Code.PRECEDENT_HOLD]


def _in_a_window(case: Case, approvals: Approvals) -> bool:
    now = datetime.now(UTC)
    return any(
        not each.scope.case and each.mismatch(case, now) is None for each in approvals.approvals_for(case)
    )


def why_unfit(assessment: Assessment, later: Approvals | None = None) -> str | None:
    """`later` has any approvals that were entered after the alert was decided."""
    inputs, case = assessment.inputs, assessment.inputs.case
    approved = any(each.mismatch(case, inputs.now) is None for each in inputs.approvals)
    if approved or (later and _in_a_window(case, later)):
        return "on alerts that an approval covers"
    if any(finding.code.effect is Effect.HALT for finding in case.findings):
        return "on records that could not be read for certain"
    return None
