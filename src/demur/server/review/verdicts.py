"""What people decided, and all that follows from it.

Verdicts are only ever added; a case's latest is the one in force.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from demur.core.arbiter import match_approvals
from demur.core.assessment import Assessment
from demur.core.decision import Outcome, Status
from demur.gate import suspensions
from demur.server.review import outbox, queue, recalls, tallies
from demur.server.review.types import WAITING, Event, EventType, Reason
from demur.store.ledger import Transaction
from demur.store.ledger.chain import stamp
from demur.store.ledger.notes import RECORDED, Recorded, Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews, verdicts
from demur.store.ledger.stored import each_assessment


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


class PastVerdict(NamedTuple):
    note: int
    """Its place in the chain."""
    verdict: Verdict
    reviewer: str
    time: datetime
    comment: str | None
    approvals: tuple[str, ...] = ()
    """Those that were to release the case once it was given, whoever signed them."""
    needed: int = 0
    """How many people must approve, if it is such an approval."""


class VerdictCount(NamedTuple):
    """One verdict, and how many of the chosen cases it was given on."""

    said: PastVerdict
    cases: int
    example_id: str


def record(
    transaction: Transaction, sequences: Sequence[int], given: GivenVerdict, release: Release, hold: timedelta
) -> int:
    """Each case has its row in `reviews`. Returns the verdict's place in the chain."""
    connection, chosen = transaction.connection, reviews.c.sequence.in_(sequences)
    before = connection.execute(select(reviews, entries.c.kind).join(entries).where(chosen)).all()
    state, now = WAITING if release.lacking else given.verdict.value, datetime.now(UTC)

    note = RECORDED.add(transaction, Recorded(given.verdict, given.reviewer, list(sequences), release.signed))
    comment = given.comment or None
    said = PastVerdict(note, given.verdict, given.reviewer, now, comment, release.approvals, release.needed)
    _keep(connection, sequences, said)
    tallies.count_verdict(connection, sequences, state)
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
        _confirm(transaction, [row.sequence for row in before if row.state != state], said, hold)
    return note


def verdicts_where(connection: Connection, *conditions: ColumnElement[bool]) -> list[VerdictCount]:
    """Oldest first."""
    notes = (
        select(verdicts.c.note, func.min(verdicts.c.sequence).label("first"), func.count().label("cases"))
        .where(*conditions)
        .group_by(verdicts.c.note)
        .subquery()
    )
    whole = verdicts.alias()
    query = (
        select(*whole.c[PastVerdict._fields], notes.c.cases, entries.c.id)
        .join_from(notes, whole, (whole.c.note == notes.c.note) & (whole.c.sequence == notes.c.first))
        .join(entries, entries.c.sequence == whole.c.sequence)
        .order_by(whole.c.note)
    )
    rows: Iterable[Any] = connection.execute(query)
    found = []
    for note, word, by, time, comment, ids, needed, cases, example_id in rows:
        when, approvals = datetime.fromisoformat(time), tuple(ids.split())
        said = PastVerdict(note, Verdict(word), by, when, comment, approvals, needed)
        found.append(VerdictCount(said, cases, example_id))
    return found


def is_a_miss(attack: Assessment) -> bool:
    """Whether the gate closed it, or would have.

    What a person approved is their miss, and suspending the rule would not have stopped it.
    """
    if attack.outcome is Outcome.PERMIT:
        return attack.decision.status is not Status.APPROVED
    held_back = attack.decision.status in (Status.SHADOWED, Status.WITHHELD)
    return held_back and not match_approvals(attack.inputs)[0]


def _keep(connection: Connection, sequences: Sequence[int], said: PastVerdict) -> None:
    stored = {"verdict": said.verdict.value, "time": stamp(said.time), "approvals": " ".join(said.approvals)}
    row = said._asdict() | stored
    connection.execute(verdicts.insert(), [row | {"sequence": each} for each in sequences])


def _confirm(transaction: Transaction, sequences: Sequence[int], said: PastVerdict, hold: timedelta) -> None:
    events, implicated, rules = [], [], set()
    for sequence, attack in each_assessment(transaction.connection, sequences):
        case = attack.inputs.case
        if (case.format, case.rule) not in rules and is_a_miss(attack):
            rules.add((case.format, case.rule))
            if suspensions.suspend(transaction, attack, said.reviewer):
                events.append(Event(EventType.SUSPENDED, sequence, case.kind))
        if case.kind.is_event:
            implicated.append(recalls.implicated(attack, hold))
    outbox.post(transaction.connection, events)
    recalls.request(transaction.connection, said.note, implicated)
