"""Counts by day, so that no page has to count the ledger."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Literal

from sqlalchemy import Connection, Table, select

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
        increase(connection, tallies, {"day": day, "kind": kind, "name": name}, "count", count)


def increase(connection: Connection, table: Table, key: dict[str, object], column: str, by: int) -> None:
    """In a table of counters, each of which starts at zero."""
    row = table.update().filter_by(**key)
    if not connection.execute(row.values({column: table.c[column] + by})).rowcount:
        connection.execute(table.insert().values(dict.fromkeys(table.c.keys(), 0) | key | {column: by}))


def totals(connection: Connection, kind: str | None = None, first_day: str = "") -> Counter[str]:
    return sum(grouped(connection, "kind", kind, first_day).values(), Counter())


def grouped(
    connection: Connection, by: Literal["day", "kind"], kind: str | None = None, first_day: str = ""
) -> defaultdict[str, Counter[str]]:
    """The totals of each day, or of each kind."""
    counts = defaultdict[str, Counter[str]](Counter)
    for row in connection.execute(select(tallies).where(tallies.c.day >= first_day)).mappings():
        if kind in (None, row["kind"]):
            counts[row[by]][row["name"]] += row["count"]
    return counts


def waiting(connection: Connection) -> int:
    counts = totals(connection)
    return counts[QUEUED] - counts[SETTLED]
