"""Takes cases from verification to the ledger. Every entry point decides through this class."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from itertools import combinations
from typing import TYPE_CHECKING, Protocol, runtime_checkable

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
from demur.core.hearing import Circumstances, Decision, Hearing
from demur.core.opinion import Evaluation, Seat
from demur.gate import bursts, suspensions
from demur.gate.batching import BATCH_SIZE, batches, one_ahead
from demur.gate.history_judges import BatchJudge, HistoryJudges
from demur.gate.lessons import Lessons
from demur.gate.recent_holds import RecentHolds
from demur.judges.routine import rates
from demur.ledger import Book, Ledger
from demur.policy import Policy

if TYPE_CHECKING:
    from demur.gate.seating import SeatedModels

_JUDGED_AT_ONCE = 4 * BATCH_SIZE
_Finish = Callable[[], list[Evaluation]]
_Opinions = Sequence[tuple[Evaluation, ...]]


@runtime_checkable
class BackgroundJudge(Protocol):
    def begin(self, cases: Sequence[Case]) -> _Finish:
        """Start the slow part of `evaluate` in the background. Calling the result finishes it."""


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
    counts_bursts: bool = True
    models: "SeatedModels | None" = None
    state_checks: Sequence[StateCheck] = ()
    shadow: bool = False
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _precedent_lock: threading.Lock = field(default_factory=threading.Lock)

    def assess(self, cases: Sequence[Case]) -> list[Assessment]:
        """Decide the cases and record them together. Nothing is returned that was not recorded."""
        return self._assess(cases, self._precedent_opinions(cases))

    def assess_all(self, cases: Iterable[Case]) -> Iterator[list[Assessment]]:
        """Batch after batch, for cases that need no waiting for.

        Only the precedent judge works ahead, since its opinion depends on the case alone. Approvals and
        the clock are read when a batch's turn comes.
        """
        size, judge = self.batch_size, self.history.precedent
        if not isinstance(judge, BackgroundJudge):
            yield from map(self.assess, batches(cases, size))
            return
        if self.models is None and "minutes_since_hold" not in self.policy.circumstances:
            size = _JUDGED_AT_ONCE  # Each commit rewrites much of a long ledger's indexes.
        begun = ((some, self._begin(judge, some)) for some in batches(cases, _JUDGED_AT_ONCE))
        for judged, finish in one_ahead(begun):
            opinions = self._precedent_opinions(judged, finish)
            for start in range(0, len(judged), size):
                yield self._assess(judged[start : start + size], opinions[start : start + size])

    def hear(self, cases: Sequence[Case]) -> list[Hearing]:
        """The slow half, which needs no lock on the ledger."""
        return self._hear(cases, self._precedent_opinions(cases))

    def record(self, hearings: Sequence[Hearing], book: Book) -> list[Assessment]:
        """Arbitrate. The results may be acted on only once the book has committed."""
        hearings = self._with_bursts(suspensions.applied_to(hearings, book), book)
        if any(hearing.case.kind is Kind.ACTION for hearing in hearings):
            return [self._record_action(hearing, book) for hearing in hearings]
        return book.append(self.configuration, [self._decide(hearing, book) for hearing in hearings])

    @property
    def batch_size(self) -> int:
        """Smaller when models are slow, so that results keep arriving."""
        return self.models.batch_size if self.models else BATCH_SIZE

    @cached_property
    def seats(self) -> tuple[Seat, ...]:
        return (*(judge.seat for judge in self._history_judges), *self._model_seats)

    def close(self) -> None:
        if self.models is not None:
            self.models.close()
        self.ledger.close()

    @property
    def _history_judges(self) -> list[BatchJudge]:
        return [
            each
            for each in (self.history.routine, self.history.precedent)
            if each and (self.history.fitted or each is self.history.precedent)
        ]

    @cached_property
    def _model_seats(self) -> tuple[Seat, ...]:
        return tuple(self.models.panel.seats) if self.models else ()

    @cached_property
    def _panels(self) -> dict[tuple[str, ...], tuple[Seat, ...]]:
        """By which of the history's judges spoke."""
        seats = [each.seat for each in (self.history.routine, self.history.precedent) if each]
        return {
            tuple(seat.judge for seat in some): (*some, *self._model_seats)
            for count in range(len(seats) + 1)
            for some in combinations(seats, count)
        }

    @cached_property
    def _lessons(self) -> Lessons | None:
        return Lessons(self.history.routine, self.ledger, self.approvals) if self.history.routine else None

    def _with_routines(self, cases: Sequence[Case], opinions: _Opinions) -> _Opinions:
        if self._lessons is None:
            return opinions
        judge, combined = self._lessons.judge(), list(opinions)
        # With no history it speaks only of rules that have verdicts, and leaves the rest to policy and models.
        asked = [
            (place, case)
            for place, case in enumerate(cases)
            if case.kind is Kind.ALERT and (self.history.fitted or judge.knows(case))
        ]
        for (place, case), own in zip(asked, _evaluations(judge, [case for _, case in asked]), strict=True):
            overruled = opinions[place] and self._lessons.called_benign(case)
            kept = [each for each in opinions[place] if not (overruled and _objects_by_score(each))]
            combined[place] = (own, *kept)
        return combined

    def _with_bursts(self, hearings: Sequence[Hearing], book: Book) -> Sequence[Hearing]:
        if self._lessons is None or not self.counts_bursts:
            return hearings
        judge, counted = self._lessons.current, list(hearings)
        places = [place for place, hearing in enumerate(hearings) if judge.seat in hearing.panel]
        cases = [hearings[place].case for place in places]
        for place, firings in zip(places, bursts.count(book.connection, cases, self.clock()), strict=True):
            hearing = hearings[place]
            findings = (*hearing.findings, *judge.bursts(hearing.case, firings))
            counted[place] = replace(hearing, findings=findings, firings=rates.most(*firings.values()))
        return counted

    def _assess(self, cases: Sequence[Case], opinions: _Opinions) -> list[Assessment]:
        hearings = self._hear(cases, opinions)
        with self.ledger.transaction() as book:
            return self.record(hearings, book)

    def _hear(self, cases: Sequence[Case], opinions: _Opinions) -> list[Hearing]:
        with self._lock:
            opinions = self._with_routines(cases, opinions)
            self.approvals.refresh()
            now = self.clock()
            hearings = [self._open(case, now, opinion) for case, opinion in zip(cases, opinions, strict=True)]
        if self.models is not None:
            hearings = self._reopened(cases, self.models.hear(hearings))
        if "minutes_since_hold" in self.policy.circumstances:
            hearings = self._with_recent_holds(hearings, now)
        return hearings

    def _reopened(self, cases: Sequence[Case], heard: Sequence[Hearing]) -> list[Hearing]:
        """Models are slow, and an approval may have expired or been revoked while they were heard."""

        def reopen(case: Case, old: Hearing) -> Hearing:
            new = self._open(case, self.clock(), ())
            findings = tuple(dict.fromkeys((*old.findings, *new.findings)))
            return replace(old, case=new.case, now=new.now, approvals=new.approvals, findings=findings)

        with self._lock:
            self.approvals.refresh()
            return [
                reopen(case, old) if old.approvals else old for case, old in zip(cases, heard, strict=True)
            ]

    @cached_property
    def _recent_holds(self) -> RecentHolds:
        return RecentHolds(self.ledger)

    def _with_recent_holds(self, hearings: Sequence[Hearing], now: datetime) -> list[Hearing]:
        """Ask policy again, now that it is known which of this batch's own alerts are held."""
        self._recent_holds.catch_up(now)
        for hearing in hearings:
            self._recent_holds.add(hearing, arbitrate(hearing))
        revised = []
        for hearing in hearings:
            known = Circumstances(minutes_since_hold=self._recent_holds.minutes_since(hearing))
            revised.append(
                replace(hearing, circumstances=known, ruling=self.policy.rule_on(hearing.case, known))
            )
        return revised

    def _record_action(self, hearing: Hearing, book: Book) -> Assessment:
        """One at a time, since each may change the state that the next is checked against."""
        findings = [finding for check in self.state_checks for finding in check.examine(hearing, book)]
        examined = replace(hearing, findings=(*hearing.findings, *findings))
        (assessment,) = book.append(self.configuration, [self._decide(examined, book)])
        for check in self.state_checks:
            check.commit(assessment, book)
        return assessment

    def _decide(self, hearing: Hearing, book: Book) -> tuple[Hearing, Decision]:
        """Arbitrate inside the ledger's transaction, so that a single-use approval is spent exactly once."""
        if not hearing.approvals:
            return hearing, arbitrate(hearing)
        case = hearing.case
        spender = _occasion(case)
        single_use = [approval.id for approval in hearing.approvals if approval.single_use]
        hearing = replace(hearing, spent=book.spent_by_others(single_use, spender))
        covering, _ = match_approvals(hearing)
        counts_approvers = "approvers" in self.policy.circumstances
        if counts_approvers:
            people = {approval.approver.casefold() for approval in covering if approval.approver}
            known = replace(hearing.circumstances or Circumstances(), approvers=len(people))
            hearing = replace(hearing, circumstances=known, ruling=self.policy.rule_on(case, known))
        decision = arbitrate(hearing)
        if decision.approval is not None:
            for approval in covering if counts_approvers else [decision.approval]:
                if approval.single_use:
                    book.spend(approval.id, spender)
        return hearing, decision

    @cached_property
    def configuration(self) -> Configuration:
        judges = [(judge.seat.judge, judge.version) for judge in self._history_judges]
        if self.models is not None:
            judges += [(member.seat.judge, member.version) for member in self.models.panel.members]
        return Configuration(demur=__version__, policy=self.policy.text, judges=tuple(judges))

    def _begin(self, judge: BackgroundJudge, cases: Sequence[Case]) -> _Finish | None:
        # What fails here is tried again in its turn, where a failure holds the cases.
        with self._precedent_lock, suppress(Exception):
            return judge.begin(cases)
        return None

    def _precedent_opinions(self, cases: Sequence[Case], finish: _Finish | None = None) -> _Opinions:
        if self.history.precedent is None:
            return [()] * len(cases)
        with self._precedent_lock:
            return [(each,) for each in _evaluations(self.history.precedent, cases, finish)]

    def _open(self, case: Case, now: datetime, evaluations: tuple[Evaluation, ...]) -> Hearing:
        approvals = list(self.approvals.approvals_for(case))
        findings: list[Finding] = []
        for lookup in self.lookups:
            answer = ask(lookup, case)
            if isinstance(answer, Finding):
                findings.append(answer)
            else:
                approvals += [each for each in answer if not self.approvals.is_revoked(each)]
        return Hearing(
            case=_with_verified_approvals(case, approvals, now) if approvals else case,
            now=now,
            ruling=self.policy.rule_on(case),
            shadow=self.shadow,
            approvals=tuple(approvals),
            approval_claims=approval_claims(case),
            claiming_comments=claiming_comments(case),
            findings=tuple(findings),
            panel=self._panels[tuple([each.judge for each in evaluations])],
            evaluations=evaluations,
        )


def _evaluations(judge: BatchJudge, cases: Sequence[Case], finish: _Finish | None = None) -> list[Evaluation]:
    try:
        return finish() if finish else judge.evaluate(cases)
    except Exception as error:  # A broken judge holds its cases; it does not end the run.
        cause = Finding(Code.JUDGE_FAILED, f"{type(error).__name__}: {error}"[:300])
        return [Evaluation(judge=judge.seat.judge, failed=True, findings=(cause,))] * len(cases)


def _objects_by_score(evaluation: Evaluation) -> bool:
    return [finding.code for finding in evaluation.findings] == [Code.PRECEDENT_HOLD]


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
