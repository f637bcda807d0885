"""The one pass that every case takes, whatever the entry point.

1. Verify: ask each look-up, once, with no lock.
2. Judge: the history's judges, then the models.
3. Arbitrate, under the ledger's write lock. Only now are the clock, the approvals, the revocations and all
   other state read, so that nothing can expire or be withdrawn between the reading and the record.
4. Record, in the same transaction. Nothing is returned before it commits.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Protocol, TypeVar

from msgspec.structs import replace

from demur import __version__
from demur.authority import Approvals, ApprovalSource, approval_claims, claiming_comments
from demur.authority.lookups import ask
from demur.core.action_fields import EPISODE
from demur.core.approval import Approval
from demur.core.arbiter import arbitrate, match_approvals
from demur.core.assessment import Assessment, Configuration
from demur.core.case import APPROVAL_EVIDENCE, Case, Evidence, Kind, Origin
from demur.core.findings import Code, Finding
from demur.core.hearing import Circumstances, Decision, Hearing, Ruling
from demur.core.opinion import Seat
from demur.gate import suspensions
from demur.gate.alert_state import AlertState
from demur.gate.batching import BATCH_SIZE, batches, one_ahead
from demur.gate.history_judges import HistoryJudges
from demur.gate.lessons import Lessons
from demur.gate.opinions import Finish, Opinion, Opinions
from demur.ledger import Book, Ledger
from demur.policy import Policy

if TYPE_CHECKING:
    from demur.gate.seating import SeatedModels

T = TypeVar("T")
Decide = Callable[[Sequence[int]], list[Assessment]]
"""Decides and records the cases at these places of the batch."""

_JUDGED_AT_ONCE = 4 * BATCH_SIZE
_NEVER = datetime.min.replace(tzinfo=UTC)
_NO_RULING, _NO_CIRCUMSTANCES = Ruling(), Circumstances()


class StateCheck(Protocol):
    """A check on actions that depends on earlier ones. It runs under the ledger's write lock."""

    def examine(self, hearing: Hearing, book: Book) -> Iterable[Finding]:
        """The findings are recorded with the hearing, so that it replays without the state."""

    def commit(self, assessment: Assessment, book: Book) -> None:
        """Update the state, in the decision's own transaction."""


@dataclass(kw_only=True)
class Pipeline:
    ledger: Ledger
    policy: Policy
    approvals: Approvals
    lookups: Sequence[ApprovalSource] = ()
    history: HistoryJudges = field(default_factory=HistoryJudges)
    models: "SeatedModels | None" = None
    state_checks: Sequence[StateCheck] = ()
    remembers_alerts: bool = True
    """Whether one alert bears on another. The lab's trials do not."""
    attack_hold: timedelta = timedelta(hours=24)
    shadow: bool = False
    terms: tuple[tuple[str, str], ...] = ()
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    def assess(self, cases: Sequence[Case], finish: Finish | None = None) -> list[Assessment]:
        """Decide the cases and record them together."""
        return self.assess_within(cases, lambda _, decide: decide(range(len(cases))), finish)

    def assess_within(
        self, cases: Sequence[Case], work: Callable[[Book, Decide], T], finish: Finish | None = None
    ) -> T:
        """For a caller whose own rows must commit with the decisions: `work` runs inside the transaction."""
        hearings = self._judge(cases, finish)
        with self.ledger.transaction() as book:
            return work(book, lambda places: self._record([hearings[place] for place in places], book))

    def assess_all(self, cases: Iterable[Case]) -> Iterator[list[Assessment]]:
        """Batch after batch, for cases that need no waiting for."""
        # Each commit rewrites much of a long ledger's indexes, so without models the batches are large.
        parts = batches(cases, self.batch_size if self.models else _JUDGED_AT_ONCE)
        for some, finish in one_ahead((some, self._opinions.ahead(some)) for some in parts):
            yield self.assess(some, finish)

    def _judge(self, cases: Sequence[Case], finish: Finish | None) -> list[Hearing]:
        """Steps 1 and 2. The hearings still lack the time, the ruling and the gate's own approvals."""
        hearings = list(map(self._verify, cases, self._opinions.on(cases, finish)))
        if self.models is None:
            return hearings
        # A trial of step 3 spares the calls that could change nothing. It is never recorded.
        self.approvals.refresh()
        now = self.clock()
        trials = [replace(self._as_of(now, each), ruling=self.policy.rule_on(each.case)) for each in hearings]
        return [
            replace(heard, case=hearing.case, approvals=hearing.approvals)
            for hearing, heard in zip(hearings, self.models.hear(trials), strict=True)
        ]

    def _verify(self, case: Case, opinion: Opinion) -> Hearing:
        answers = [ask(lookup, case) for lookup in self.lookups]
        return Hearing(
            case=case,
            now=_NEVER,
            ruling=_NO_RULING,
            shadow=self.shadow,
            approvals=tuple([each for found in answers if not isinstance(found, Finding) for each in found]),
            approval_claims=approval_claims(case),
            claiming_comments=claiming_comments(case),
            findings=tuple([each for each in answers if isinstance(each, Finding)]),
            panel=(*opinion, *self._model_seats),
            evaluations=tuple(opinion.values()),
        )

    def _record(self, hearings: Sequence[Hearing], book: Book) -> list[Assessment]:
        """Steps 3 and 4."""
        if not hearings:
            return []
        self.approvals.refresh()
        now = self.clock()
        hearings = suspensions.applied_to([self._as_of(now, each) for each in hearings], book)
        state = AlertState(
            book, hearings if self.remembers_alerts else (), now, self._lessons, self.policy.hold_levels
        )
        if any(each.case.kind is Kind.ACTION for each in hearings):
            assessments = [
                self._record_alone(place, each, state, book) for place, each in enumerate(hearings)
            ]
        else:
            order = self.policy.in_order([each.case for each in hearings])
            decided = {place: self._decide(place, hearings[place], state, book) for place in order}
            assessments = book.append(self.configuration, [decided[place] for place in sorted(decided)])
        state.save()
        return assessments

    def _record_alone(self, place: int, hearing: Hearing, state: AlertState, book: Book) -> Assessment:
        """A call changes the state that the next is checked against."""
        checks = self.state_checks if hearing.case.kind is Kind.ACTION else ()
        findings = [finding for check in checks for finding in check.examine(hearing, book)]
        examined = replace(hearing, findings=(*hearing.findings, *findings))
        (assessment,) = book.append(self.configuration, [self._decide(place, examined, state, book)])
        for check in checks:
            check.commit(assessment, book)
        return assessment

    def _decide(
        self, place: int, hearing: Hearing, state: AlertState, book: Book
    ) -> tuple[Hearing, Decision]:
        case, spender, used = hearing.case, "", {}
        if hearing.approvals:
            spender, single_use = _occasion(case), [each.id for each in hearing.approvals if each.single_use]
            hearing = replace(hearing, spent=book.spent_by_others(single_use, spender))
            # Each person's first approval counts, and is spent, however many people the policy asks for.
            used = {each.approver.casefold(): each for each in reversed(match_approvals(hearing)[0])}
        known = Circumstances(
            approvers=len(used.keys() - {""}),
            approved_exactly=bool(used) and any(each.scope.case for each in match_approvals(hearing)[0]),
            minutes_since_hold=state.holds.minutes_since(case, hearing.now),
        )
        # A ticket's window was written before anyone knew of the attack. An approval of this very case was not.
        from_ledger = (
            each
            for each in state.findings.get(place, ())
            if not (each.code is Code.RECENT_ATTACK and known.approved_exactly)
        )
        hearing = replace(
            hearing,
            ruling=self.policy.rule_on(case, known),
            circumstances=None if known == _NO_CIRCUMSTANCES else known,
            findings=(*hearing.findings, *from_ledger),
            firings=state.firings.get(place, ()),
        )
        decision = arbitrate(hearing)
        for approval in used.values() if decision.approval else ():
            if approval.single_use:
                book.spend(approval.id, spender)
        if case.kind is Kind.ALERT and self.remembers_alerts:
            state.holds.add(hearing, decision)
        return hearing, decision

    def _as_of(self, now: datetime, hearing: Hearing) -> Hearing:
        """With the approvals that stand at this moment: the gate's own, and those that the look-ups gave."""
        case, looked_up = (
            hearing.case,
            (each for each in hearing.approvals if not self.approvals.is_revoked(each)),
        )
        if approvals := (*self.approvals.approvals_for(case), *looked_up):
            case = _with_verified_approvals(case, approvals, now)
        return replace(hearing, case=case, now=now, approvals=approvals)

    @property
    def batch_size(self) -> int:
        """Smaller when models are slow, so that results keep arriving."""
        return self.models.batch_size if self.models else BATCH_SIZE

    @property
    def seats(self) -> tuple[Seat, ...]:
        return (*(judge.seat for judge in self.history.configured), *self._model_seats)

    @cached_property
    def configuration(self) -> Configuration:
        judges = [(judge.seat.judge, judge.version) for judge in self.history.configured]
        if self.models is not None:
            judges += [(member.seat.judge, member.version) for member in self.models.panel.members]
        return Configuration(
            demur=__version__, policy=self.policy.text, judges=tuple(judges), terms=self.terms
        )

    def close(self) -> None:
        if self.models is not None:
            self.models.close()
        self.ledger.close()

    @cached_property
    def _model_seats(self) -> tuple[Seat, ...]:
        return self.models.panel.seats if self.models else ()

    @cached_property
    def _lessons(self) -> Lessons:
        return Lessons(self.history.routine, self.ledger, self.approvals, self.attack_hold)

    @cached_property
    def _opinions(self) -> Opinions:
        return Opinions(self.history, self._lessons, beside_models=self.models is not None)


def _occasion(case: Case) -> str:
    """An action's digest names a call that could be made again, and hosts number their keys by episode."""
    if case.kind is not Kind.ACTION:
        return case.digest
    episodes = (sha256(name.encode()).hexdigest() for name in case.system_values(EPISODE))
    return " ".join([case.digest, case.id, *episodes])


def _with_verified_approvals(case: Case, approvals: Sequence[Approval], now: datetime) -> Case:
    """Give models something to cite. A single-use approval is not known to stand until it is spent."""
    verified = [
        Evidence(
            APPROVAL_EVIDENCE + approval.id,
            f"An approval covers this case. {approval.reason}".strip(),
            Origin.VERIFIED,
        )
        for approval in approvals
        if not approval.single_use and approval.mismatch(case, now) is None
    ]
    return replace(case, evidence=(*case.evidence, *verified))
