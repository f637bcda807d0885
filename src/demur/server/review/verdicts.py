"""What people decided, and all that follows from it.

Verdicts are only ever added; a case's latest that has not been undone is the one in force.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from demur.gate import suspensions
from demur.server.review import admission, outbox, recalls, tallies
from demur.server.review.types import WAITING, Event, EventType
from demur.server.sync import tracking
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
    id: int = 0
    """Names it for an undo. A verdict on many cases has several notes, and this is the first."""
    undone_by: str | None = None


class VerdictCount(NamedTuple):
    """One verdict, and how many of the chosen cases it was given on."""

    said: PastVerdict
    cases: int
    example_id: str


def record(
    transaction: Transaction,
    sequences: Sequence[int],
    given: GivenVerdict,
    release: Release,
    hold: timedelta,
    continues: int = 0,
) -> int:
    """Each case has its row in `reviews`. Returns the verdict's place in the chain.

    `continues` is the id of the verdict that this is a further part of.
    """
    note = RECORDED.add(transaction, Recorded(given.verdict, given.reviewer, list(sequences), release.signed))
    words = given.verdict, given.reviewer, datetime.now(UTC), given.comment or None
    said = PastVerdict(note, *words, release.approvals, release.needed, continues or note)
    _keep(transaction.connection, sequences, said)
    state = WAITING if release.lacking else given.verdict.value
    put_in_force(transaction, sequences, said, state, given.reviewer, hold)
    return note


def put_in_force(
    transaction: Transaction,
    sequences: Sequence[int],
    said: PastVerdict | None,
    state: str,
    by: str,
    hold: timedelta,
) -> None:
    """Bring all else into line with the verdict that now stands on these cases, or with there being none."""
    connection, chosen = transaction.connection, reviews.c.sequence.in_(sequences)
    before = connection.execute(admission.REVIEWS.where(chosen)).all()
    tallies.count_verdict(connection, sequences, state)
    latest = {
        "state": state,
        "reviewer": said and said.reviewer,
        "time": said and stamp(said.time),
        "comment": said and said.comment,
        "approval": said.approvals[-1] if said and said.approvals else None,
    }
    connection.execute(reviews.update().where(chosen).values(latest))
    if state == WAITING:
        admission.readmit(connection, [row for row in before if row.state != WAITING])
    else:
        admission.release(connection, before)

    if corrected := [row.sequence for row in before if row.state == Verdict.MALICIOUS != state]:
        suspending = [each.assessment_id for each in suspensions.in_force(connection)]
        own = select(entries.c.id).where(entries.c.sequence.in_(corrected), entries.c.id.in_(suspending))
        for miss in connection.scalars(own).all():
            suspensions.withdraw(transaction, miss, by)
    tracking.follow_verdict(connection, sequences)
    outbox.post(connection, [Event(EventType.VERDICT, row.sequence, row.kind) for row in before])
    if said and state == Verdict.MALICIOUS:
        _confirm(transaction, {row.sequence: row.state != state for row in before}, said, by, hold)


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
    for note, word, by, time, comment, ids, needed, name, undone_by, cases, example_id in rows:
        when, approvals = datetime.fromisoformat(time), tuple(ids.split())
        said = PastVerdict(note, Verdict(word), by, when, comment, approvals, needed, name, undone_by)
        found.append(VerdictCount(said, cases, example_id))
    return found


def _keep(connection: Connection, sequences: Sequence[int], said: PastVerdict) -> None:
    stored = {"verdict": said.verdict.value, "time": stamp(said.time), "approvals": " ".join(said.approvals)}
    row = said._asdict() | stored
    connection.execute(verdicts.insert(), [row | {"sequence": each} for each in sequences])


def _confirm(
    transaction: Transaction, is_news: Mapping[int, bool], said: PastVerdict, by: str, hold: timedelta
) -> None:
    """To say it again suspends nothing, or that would undo an administrator's lifting."""
    events, implicated, rules = [], [], set()
    for sequence, attack in each_assessment(transaction.connection, is_news):
        case = attack.inputs.case
        if is_news[sequence] and (case.format, case.rule) not in rules and suspensions.is_a_miss(attack):
            rules.add((case.format, case.rule))
            if suspensions.suspend(transaction, attack, by):
                events.append(Event(EventType.SUSPENDED, sequence, case.kind))
        if case.kind.is_event:
            implicated.append(recalls.implicated(sequence, attack, hold))
    outbox.post(transaction.connection, events)
    recalls.request(transaction.connection, said.id, implicated)
