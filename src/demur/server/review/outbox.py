"""Events that wait to be delivered. Each is posted in the transaction that makes it true, so none is lost."""

import random
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from demur.server.review.types import Event, EventType
from demur.store.ledger.chain import stamp
from demur.store.ledger.service_schema import outbox, subscriptions
from demur.store.ledger.stored import tip

RETRY_SECONDS = (5, 30, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))
_LEASE = timedelta(minutes=2)
"""A sender that dies mid-delivery leaves its events to be claimed again after this."""
_BY_PEOPLE = (EventType.VERDICT, EventType.SUSPENDED, EventType.RECALLED)


class Interest(NamedTuple):
    events: Sequence[str]
    kinds: Sequence[str]


class OutboxEvent(NamedTuple):
    id: str
    type: str
    sequence: int
    time: str
    attempts: int


class Failure(NamedTuple):
    problem: str
    retry_after: float = 0


class Undelivered(NamedTuple):
    name: str
    pending: int
    abandoned: int
    problem: str | None


def subscribe(connection: Connection, wanted: Mapping[str, Interest]) -> None:
    """Replace the subscriptions. A new one starts here, or a whole past would be closed over again."""
    since = {row.name: row.since for row in connection.execute(select(subscriptions))}
    end = tip(connection)
    connection.execute(subscriptions.delete())
    for name, (events, kinds) in wanted.items():
        row = {"name": name, "events": " ".join(events), "kinds": " ".join(kinds)}
        connection.execute(subscriptions.insert().values(**row, since=since.get(name, end)))


def post(connection: Connection, events: Sequence[Event]) -> None:
    now = stamp(datetime.now(UTC))
    fresh = {"time": now, "due": now, "attempts": 0}
    rows = [
        fresh
        | {"id": f"msg_{secrets.token_hex(12)}", "subscription": name, "type": what.value, "sequence": at}
        for name, types, kinds, since in connection.execute(select(subscriptions)).all()
        for what, at, kind in events
        if what in types.split() and kind in kinds.split() and (at > since or what in _BY_PEOPLE)
    ]
    if rows:
        connection.execute(outbox.insert(), rows)


def due(connection: Connection, name: str, limit: int) -> list[OutboxEvent]:
    query = select(*outbox.c[OutboxEvent._fields]).order_by(outbox.c.due, outbox.c.sequence).limit(limit)
    query = query.where(outbox.c.subscription == name, outbox.c.due <= stamp(datetime.now(UTC)))
    return [OutboxEvent(*row) for row in connection.execute(query)]


def claim(connection: Connection, name: str, limit: int) -> list[OutboxEvent]:
    events = due(connection, name, limit)
    claimed = outbox.update().where(outbox.c.id.in_([each.id for each in events]))
    connection.execute(claimed.values(due=stamp(datetime.now(UTC) + _LEASE)))
    return events


def settle(connection: Connection, results: Mapping[OutboxEvent, Failure | None]) -> None:
    delivered = [event.id for event, failure in results.items() if failure is None]
    connection.execute(outbox.delete().where(outbox.c.id.in_(delivered)))
    for event, failure in results.items():
        if failure is None:
            continue
        again = None
        if event.attempts < len(RETRY_SECONDS):
            pause = RETRY_SECONDS[event.attempts] * random.uniform(0.8, 1)  # noqa: S311
            pause = min(max(pause, failure.retry_after), RETRY_SECONDS[-1])
            again = stamp(datetime.now(UTC) + timedelta(seconds=pause))
        failed = {"attempts": event.attempts + 1, "due": again, "problem": failure.problem}
        connection.execute(outbox.update().where(outbox.c.id == event.id).values(failed))


def retry(connection: Connection, name: str) -> None:
    failed = outbox.update().where(outbox.c.subscription == name, outbox.c.attempts > 0)
    connection.execute(failed.values(attempts=0, due=stamp(datetime.now(UTC))))


def undelivered(connection: Connection) -> list[Undelivered]:
    pending = func.count(outbox.c.due)
    query = (
        select(subscriptions.c.name, pending, func.count(outbox.c.id) - pending, func.max(outbox.c.problem))
        .outerjoin(outbox, outbox.c.subscription == subscriptions.c.name)
        .group_by(subscriptions.c.name)
    )
    return [Undelivered(*row) for row in connection.execute(query.order_by(subscriptions.c.name))]
