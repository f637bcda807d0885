"""Counts by day, so that no page has to count the ledger."""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import Connection, select

from demur.store.ledger.service_schema import tallies

QUEUED = "queued"
SETTLED = "settled"
RELEASED = "released"
"""Permits of a case that a person had approved, that very one."""
COVERED = "covered"
"""Permits under any other approval. Besides these four, each outcome has a tally."""

Key = tuple[str, str, str]
"""A day in UTC, a kind of case, and what is counted."""


def add(connection: Connection, counts: Mapping[Key, int]) -> None:
    for (day, kind, name), count in counts.items():
        row = tallies.update().where(tallies.c.day == day, tallies.c.kind == kind, tallies.c.name == name)
        if not connection.execute(row.values(count=tallies.c.count + count)).rowcount:
            connection.execute(tallies.insert().values(day=day, kind=kind, name=name, count=count))


def read(connection: Connection) -> Counter[Key]:
    return Counter(
        {(day, kind, name): count for day, kind, name, count in connection.execute(select(tallies))}
    )


def totals(connection: Connection) -> Counter[str]:
    counts = Counter[str]()
    for (_, _, name), count in read(connection).items():
        counts[name] += count
    return counts


def waiting(connection: Connection) -> int:
    counts = totals(connection)
    return counts[QUEUED] - counts[SETTLED]
