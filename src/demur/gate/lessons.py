"""What reviewers' verdicts teach. The gate's own outcomes teach nothing."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace
from sqlalchemy import Connection, select

from demur.authority import Approvals
from demur.core.assessment import Assessment
from demur.core.case import UNKNOWN_FORMAT, Case, Kind, Origin, Precedent
from demur.core.findings import Effect, Finding
from demur.gate.attack_holds import AttackHolds
from demur.judges.routine import RoutineJudge, Routines, rates
from demur.judges.routine.history import RuleHistory, extended
from demur.judges.routine.parts import parts_of, pattern_of
from demur.ledger import Ledger, records
from demur.ledger.driver import fetch
from demur.ledger.stored import each_assessment
from demur.ledger.verdicts import RECORDED, Recorded, Verdict

_NEWS = select(RECORDED.latest, records.ERASED_THROUGH)

_RuleKey = tuple[str, str]


class Lessons:
    """Keeps in step with the verdicts in the ledger, whichever process recorded them."""

    current: RoutineJudge
    _read_to: int
    _erased: int

    def __init__(
        self, fitted: RoutineJudge | None, ledger: Ledger, approvals: Approvals, attack_hold: timedelta
    ) -> None:
        self.fitted = fitted or RoutineJudge(Routines())
        self._ledger, self._approvals, self._attack_hold = ledger, approvals, attack_hold
        self._lock = threading.Lock()
        self._warm = False
        self._forget(erased=0)

    def warm_up(self) -> None:
        """A new process has every verdict to read, which should not keep the write lock from others."""
        if not self._warm:
            with self._ledger.reading() as connection, self._lock:
                self._catch_up(connection)
            self._warm = True

    def routine_judge(self) -> RoutineJudge:
        with self._ledger.reading() as connection, self._lock:
            self._catch_up(connection)
            if self._verdicts:
                self._follow_approvals()
            if self._stale:
                self.current = self.current.with_rules({rule: self._relearn(rule) for rule in self._stale})
                self._stale.clear()
            return self.current

    def attack_findings(
        self, connection: Connection, cases: Iterable[Case], now: datetime
    ) -> list[list[Finding]]:
        """Asked under the write lock, so that a verdict given while the judges worked still counts."""
        with self._lock:
            self._catch_up(connection)
            return [list(self._attacks.findings(case, now)) for case in cases]

    def called_benign(self, case: Case) -> bool:
        """Whether a reviewer has said so of this very pattern, which a judge fitted earlier cannot know."""
        patterns = self._benign.get((case.format, case.rule))
        return patterns is not None and parts_of(pattern_of(case)) in patterns

    def _forget(self, erased: int) -> None:
        self.current, self._read_to, self._erased = self.fitted, 0, erased
        self._verdicts = defaultdict[_RuleKey, dict[int, Precedent]](dict)
        """By rule, then by the assessment's sequence, in the order given."""
        self._benign: dict[_RuleKey, frozenset[object]] = {}
        self._stale: set[_RuleKey] = set()
        """Rules whose routines have yet to learn a verdict."""
        self._sanctioned: set[tuple[_RuleKey, int]] = set()
        """Benign verdicts on alerts that an approval's window now covers."""
        self._approvals_seen: object = None
        self._attacks = AttackHolds(self._attack_hold)

    def _catch_up(self, connection: Connection) -> None:
        [(latest, erased)] = fetch(connection, _NEWS)
        if erased > self._erased:
            self._forget(erased)
        if latest > self._read_to:
            for time, note in RECORDED.timed(connection, after=self._read_to):
                for sequence, assessment in each_assessment(connection, note.sequences):
                    self._note(sequence, assessment, note, time)
            self._read_to = latest

    def _follow_approvals(self) -> None:
        """A test's ticket may be entered after its alerts were called benign, or be revoked."""
        self._approvals.refresh()
        if self._approvals_seen is not self._approvals.index:
            self._approvals_seen, before = self._approvals.index, self._sanctioned
            self._sanctioned = {
                (rule, sequence)
                for rule, verdicts in self._verdicts.items()
                for sequence, each in verdicts.items()
                if not each.malicious and _in_a_window(each.case, self._approvals)
            }
            self._stale.update(rule for rule, _ in before ^ self._sanctioned)

    def _note(self, sequence: int, assessment: Assessment, note: Recorded, time: datetime) -> None:
        case, malicious = as_read(assessment.hearing.case), note.verdict is Verdict.MALICIOUS
        self._attacks.remove(assessment.id)
        if malicious:
            self._attacks.add(assessment.id, case, decided=assessment.hearing.now, judged=time)
        if case.kind is not Kind.ALERT:
            return
        self._stale.add(rule := (case.format, case.rule))
        self._verdicts[rule].pop(sequence, None)
        self._sanctioned.discard((rule, sequence))
        if not malicious and _in_a_window(case, self._approvals):
            self._sanctioned.add((rule, sequence))
        if self._teaches(assessment, note.verdict):
            self._verdicts[rule][sequence] = Precedent(case, malicious, note.reviewer)

    def _teaches(self, assessment: Assessment, verdict: Verdict) -> bool:
        if verdict is not Verdict.BENIGN:
            return verdict is Verdict.MALICIOUS
        # All unmapped records are one rule to the judge, so a stray verdict would speak for any JSON.
        case = assessment.hearing.case
        stray = case.format == UNKNOWN_FORMAT and not self.fitted.knows(case)
        return not stray and why_unfit(assessment) is None

    def _relearn(self, rule: _RuleKey) -> RuleHistory | None:
        # An alert may be sent twice. The later verdict counts, but to dismiss one copy takes nothing back.
        taught = (
            each
            for sequence, each in self._verdicts[rule].items()
            if (rule, sequence) not in self._sanctioned
        )
        latest = {(rates.identity(each.case), each.case.digest): each for each in taught}
        verdicts = list(latest.values())
        self._benign[rule] = frozenset(
            parts_of(pattern_of(each.case)) for each in verdicts if not each.malicious
        )
        fitted = self.fitted.history_of(rule)
        return extended(fitted, verdicts) if verdicts else fitted


def as_read(case: Case) -> Case:
    """Without the evidence that the gate added."""
    return replace(case, evidence=tuple(each for each in case.evidence if each.origin is not Origin.VERIFIED))


def _in_a_window(case: Case, approvals: Approvals) -> bool:
    now = datetime.now(UTC)
    return any(
        not each.scope.case and each.mismatch(case, now) is None for each in approvals.approvals_for(case)
    )


def why_unfit(assessment: Assessment, later: Approvals | None = None) -> str | None:
    """`later` has any approvals that were entered after the alert was decided."""
    hearing, case = assessment.hearing, assessment.hearing.case
    approved = any(each.mismatch(case, hearing.now) is None for each in hearing.approvals)
    if approved or (later and _in_a_window(case, later)):
        return "on alerts that an approval covers"
    if any(finding.code.effect is Effect.HALT for finding in case.findings):
        return "on records that could not be read for certain"
    return None
