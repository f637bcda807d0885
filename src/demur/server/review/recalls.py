"""Brings back for review what the gate closed on the hosts and actors of a confirmed attack.

A verdict only leaves a request, which commits with it. The closures are then queued a stride at a time.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from hashlib import blake2b

from sqlalchemy import Connection, bindparam, select

from demur.core.assessment import Assessment
from demur.kinds.alerts.memory.attack_holds import moments_of, names_of
from demur.server.review import outbox, queue
from demur.server.review.types import WAITING, Event, EventType, Reason
from demur.store.ledger import Ledger, chain
from demur.store.ledger.driver import insert
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import closures, recalls, reviews
from demur.store.ledger.stored import each_assessment

STRIDE = 500

Closure = tuple[str, int, int]
"""A row of `closures`."""

_DUE = select(closures).where(closures.c.name == bindparam("name"), closures.c.minute >= bindparam("since"))
_FORGET = closures.delete().where(*(column == bindparam(f"its_{column.name}") for column in closures.c))


def closures_of(sequence: int, closed: Assessment) -> list[Closure]:
    minute = max(_minutes(closed))
    return [(name, minute, sequence) for name in _names(closed)]


def remember(connection: Connection, found: list[Closure]) -> None:
    insert(connection, closures, sorted(found))


def implicated(attack: Assessment, hold: timedelta) -> dict[str, int]:
    """Each name, with the minute from which its closures are in doubt."""
    since = max(0, min(_minutes(attack)) - hold // timedelta(minutes=1))
    return dict.fromkeys(_names(attack), since)


def request(connection: Connection, note: int, wanted: Iterable[Mapping[str, int]]) -> None:
    earliest: dict[str, int] = {}
    for each in wanted:
        earliest |= {name: min(since, earliest.get(name, since)) for name, since in each.items()}
    insert(connection, recalls, [(name, note, since) for name, since in earliest.items()])


def step(ledger: Ledger, followed: Callable[[Connection], int]) -> bool:
    """Take one stride, and say whether there may be more. `followed` tells how far the queue has come."""
    with ledger.reading() as connection:
        asked = connection.execute(select(recalls).order_by(recalls.c.note).limit(1)).first()
        if asked is None:
            return False
        unfollowed = select(entries.c.sequence).where(
            entries.c.sequence.between(followed(connection) + 1, asked.note),
            entries.c.kind.not_in(chain.BOOKKEEPING),
        )
        if connection.execute(unfollowed.limit(1)).first():
            return True
        due = connection.execute(_DUE.limit(STRIDE), {"name": asked.name, "since": asked.since}).all()
        found = each_assessment(connection, [each.sequence for each in due])
        rows = [queue.review_row(sequence, closed, Reason.RECALLED) for sequence, closed in found]

    with ledger.transaction() as transaction:
        connection = transaction.connection
        chosen = select(reviews).where(reviews.c.sequence.in_([row["sequence"] for row in rows]))
        known = {each.sequence: (each.reason, each.state) for each in connection.execute(chosen)}
        queue.enqueue(connection, [row for row in rows if row["sequence"] not in known])
        # An audit stays one, or the sample would lose just those permits that are likeliest to be misses.
        reopened = [row for row in rows if known.get(row["sequence"]) in (None, (Reason.AUDIT, WAITING))]
        outbox.post(connection, [Event(EventType.RECALLED, row["sequence"], row["kind"]) for row in reopened])
        if due:
            done = [{f"its_{name}": value for name, value in each._asdict().items()} for each in due]
            connection.execute(_FORGET, done)
        if len(due) < STRIDE:
            connection.execute(recalls.delete().filter_by(name=asked.name, note=asked.note))
    return True


def _names(assessment: Assessment) -> set[str]:
    encoded = (name.encode(errors="surrogatepass") for name in names_of(assessment.inputs.case))
    return {blake2b(name, digest_size=8).hexdigest() for name in encoded}


def _minutes(assessment: Assessment) -> list[int]:
    inputs = assessment.inputs
    return [int(each.timestamp()) // 60 for each in moments_of(inputs.case, inputs.now)]
