"""Records what a person decided, and all that follows from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import select

from demur.core.arbiter import match_approvals
from demur.core.assessment import Assessment
from demur.core.case import Kind
from demur.core.hearing import Outcome, Status
from demur.gate import suspensions
from demur.ledger import Book
from demur.ledger.chain import stamp
from demur.ledger.review_schema import reviews
from demur.ledger.schema import entries
from demur.ledger.stored import each_assessment
from demur.ledger.verdicts import RECORDED, Recorded, Verdict
from demur.review import history, outbox, queue, recalls, strata
from demur.review.history import Said
from demur.review.terms import WAITING, Event, EventType, Reason


@dataclass(frozen=True)
class GivenVerdict:
    """One person's word on one or more cases."""

    verdict: Verdict
    reviewer: str
    comment: str = ""


class Release(NamedTuple):
    """The approvals that stand once a verdict is given."""

    approvals: tuple[str, ...] = ()
    needed: int = 0
    signed: str | None = None
    """The one among them that this verdict adds."""
    lacking: bool = False
    """More people must approve, so the case goes on waiting."""


def record(
    book: Book, sequences: Sequence[int], given: GivenVerdict, release: Release, hold: timedelta
) -> int:
    """Each case has its row in `reviews`. Returns the verdict's place in the chain."""
    connection, chosen = book.connection, reviews.c.sequence.in_(sequences)
    before = connection.execute(select(reviews, entries.c.kind).join(entries).where(chosen)).all()
    state, now = WAITING if release.lacking else given.verdict.value, datetime.now(UTC)

    RECORDED.add(book, Recorded(given.verdict, given.reviewer, list(sequences), release.signed))
    note, comment = history.tip(connection), given.comment or None
    said = Said(note, given.verdict, given.reviewer, now, comment, release.approvals, release.needed)
    history.add(connection, sequences, said)
    strata.count_verdict(connection, sequences, state)
    latest = {"state": state, "reviewer": given.reviewer, "time": stamp(now), "comment": comment}
    approval = release.approvals[-1] if release.approvals else None
    connection.execute(reviews.update().where(chosen).values(latest | {"approval": approval}))
    if release.lacking:
        queue.admit(connection, [row._asdict() for row in before if row.state != WAITING])
    else:
        queued = (row for row in before if row.state == WAITING and row.reason != Reason.UNASKED)
        queue.release(connection, Counter(row.group_key for row in queued))

    outbox.post(connection, [Event(EventType.VERDICT, row.sequence, row.kind) for row in before])
    if given.verdict is Verdict.MALICIOUS:  # To say it again must not undo an administrator's lifting.
        _confirm(book, [row.sequence for row in before if row.state != state], said, hold)
    return note


def is_a_miss(attack: Assessment) -> bool:
    """Whether the gate closed it, or would have.

    What a person approved is their miss, and suspending the rule would not have stopped it.
    """
    if attack.outcome is Outcome.PERMIT:
        return attack.decision.status is not Status.APPROVED
    held_back = attack.decision.status in (Status.SHADOWED, Status.WITHHELD)
    return held_back and not match_approvals(attack.hearing)[0]


def _confirm(book: Book, sequences: Sequence[int], said: Said, hold: timedelta) -> None:
    events, implicated, rules = [], [], set()
    for sequence, attack in each_assessment(book.connection, sequences):
        case = attack.hearing.case
        if (case.format, case.rule) not in rules and is_a_miss(attack):
            rules.add((case.format, case.rule))
            if suspensions.suspend(book, attack, said.reviewer):
                events.append(Event(EventType.SUSPENDED, sequence, case.kind))
        if case.kind is Kind.ALERT:
            implicated.append(recalls.implicated(attack, hold))
    outbox.post(book.connection, events)
    recalls.request(book.connection, said.note, implicated)
