"""Records what a person decided, and all that follows from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import select

from demur.core.assessment import Assessment
from demur.core.hearing import Outcome, Status
from demur.gate import suspensions
from demur.ledger import Book
from demur.ledger.review_schema import reviews
from demur.ledger.schema import entries
from demur.ledger.stored import assessment_at, outlines_at
from demur.ledger.verdicts import RECORDED, Recorded, Verdict
from demur.review import approving, outbox, queue, strata
from demur.review.terms import WAITING, Event, EventType, Reason


@dataclass(frozen=True)
class GivenVerdict:
    """One person's word on one or more cases."""

    verdict: Verdict
    reviewer: str
    comment: str = ""


def record(book: Book, sequences: Sequence[int], given: GivenVerdict, signatory: approving.Signatory) -> None:
    """The cases are of one group, and each has its row in `reviews`."""
    connection, chosen = book.connection, reviews.c.sequence.in_(sequences)
    before = connection.execute(select(reviews, entries.c.kind).join(entries).where(chosen)).all()
    first = assessment_at(connection, sequences[0])
    approval = signatory.prepare(first) if _releases(first, given.verdict) else None

    RECORDED.add(book, Recorded(given.verdict, given.reviewer, list(sequences), approval))
    strata.count_verdict(connection, sequences, given.verdict)
    connection.execute(
        reviews.update()
        .where(chosen)
        .values(
            state=given.verdict.value,
            reviewer=given.reviewer,
            time=datetime.now(UTC).isoformat(timespec="microseconds"),
            comment=given.comment or None,
            approval=approval,
        )
    )
    queued = (row for row in before if row.state == WAITING and row.reason != Reason.UNASKED)
    queue.release(connection, Counter(row.group_key for row in queued))

    events = [Event(EventType.VERDICT, row.sequence, row.kind) for row in before]
    if given.verdict is Verdict.MALICIOUS and first.outcome is Outcome.PERMIT:
        for sequence, miss in outlines_at(connection, sequences).items():
            # What a person approved is their miss, and suspending the rule would not have stopped it.
            if miss.decision.status is not Status.APPROVED and suspensions.suspend(
                book, miss, given.reviewer
            ):
                events.append(Event(EventType.SUSPENDED, sequence, miss.hearing.case.kind))
    outbox.post(connection, events)

    if given.verdict is not Verdict.APPROVED:
        for withdrawn in _approvals_of(book, sequences, {row.approval for row in before}):
            signatory.withdraw(book, withdrawn)
    signatory.sign()


def _approvals_of(book: Book, sequences: Sequence[int], latest: set[str | None]) -> set[str]:
    """Several people may each have approved, and the row keeps only the last."""
    if not any(latest):
        return set()
    notes = RECORDED.all(book.connection, after=min(sequences))
    return {
        each.approval for each in notes if each.approval and not set(sequences).isdisjoint(each.sequences)
    }


def _releases(assessment: Assessment, verdict: Verdict) -> bool:
    approvable = assessment.hearing.case.kind in approving.LIFETIME
    return verdict is Verdict.APPROVED and approvable and assessment.outcome is not Outcome.PERMIT
