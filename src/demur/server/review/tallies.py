"""Counts by day, kept up so that no page has to count the ledger, and the rates never scan the reviews."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Table, func, literal_column, select

from demur.server.review.types import Reason
from demur.store.ledger.notes import Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import review_strata, reviews, tallies

QUEUED = "queued"
SETTLED = "settled"
RELEASED = "released"
"""Permits of a case that a person had approved, that very one."""
COVERED = "covered"
"""Permits under any other approval. Besides these four, each outcome has a tally, and so has each chance."""
_AT_CHANCE = "chance "

Key = tuple[str, str, str]
"""A day in UTC, a kind of case, and what is counted."""


class Stratum(NamedTuple):
    """Reviews that had the same chance of a verdict."""

    kind: str
    outcome: str
    reason: str
    audit_rate: float
    """The chance of being queued, which is 1 for all but audits."""
    band: int
    """Of urgency. People work from the top of the queue, so the bands are judged unevenly."""


class Counts(NamedTuple):
    queued: int
    malicious: int
    harmless: int
    """Benign, or approved. To dismiss a case is to give no answer."""


_COLUMNS: dict[str, str] = {
    Verdict.MALICIOUS: "malicious",
    Verdict.BENIGN: "harmless",
    Verdict.APPROVED: "harmless",
}


def at_chance(chance: float) -> str:
    """Names the tally of the permits that took part in a draw with this chance."""
    return f"{_AT_CHANCE}{float(chance)!r}"


def by_chance(counts: Mapping[str, int]) -> dict[float, int]:
    named = (name for name in counts if name.startswith(_AT_CHANCE))
    return {float(name.removeprefix(_AT_CHANCE)): counts[name] for name in named}


def add(connection: Connection, counts: Mapping[Key, int]) -> None:
    for (day, kind, name), count in counts.items():
        _increase(connection, tallies, {"day": day, "kind": kind, "name": name}, "count", count)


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


def count_queued(connection: Connection, sequences: Collection[int]) -> None:
    for (day, stratum, _), count in _cells(connection, sequences).items():
        _increase(connection, review_strata, {"day": day, **stratum._asdict()}, "queued", count)


def count_verdict(connection: Connection, sequences: Collection[int], verdict: str) -> None:
    """Call it while the rows still have the state that the verdict replaces."""
    for (day, stratum, earlier), count in _cells(connection, sequences).items():
        key = {"day": day, **stratum._asdict()}
        for state, change in (earlier, -count), (verdict, count):
            if state in _COLUMNS:
                _increase(connection, review_strata, key, _COLUMNS[state], change)


def strata(connection: Connection, kind: str | None, first_day: str) -> dict[Stratum, Counts]:
    keys = [review_strata.c[name] for name in Stratum._fields]
    query = select(*keys, *(func.sum(review_strata.c[name]) for name in Counts._fields))
    query = query.where(review_strata.c.day >= first_day).group_by(*keys)
    query = query if kind is None else query.where(review_strata.c.kind == kind)
    return {
        Stratum(*row[: len(keys)]): Counts(*map(int, row[len(keys) :])) for row in connection.execute(query)
    }


def _cells(connection: Connection, sequences: Collection[int]) -> Counter[tuple[str, Stratum, str]]:
    day = func.substr(entries.c.time, literal_column("1"), literal_column("10"))
    keys = day, *entries.c["kind", "outcome"], *reviews.c["reason", "audit_rate", "urgency", "state"]
    query = select(*keys, func.count()).join_from(reviews, entries).group_by(*keys)
    cells = Counter[tuple[str, Stratum, str]]()
    rows: Iterable[Any] = connection.execute(query.where(reviews.c.sequence.in_(sequences)))
    for decided, kind, outcome, reason, audit_rate, urgency, state, count in rows:
        chance = audit_rate if reason == Reason.AUDIT else 1.0
        cells[decided, Stratum(kind, outcome, reason, chance, int(urgency)), state] += count
    return cells


def _increase(connection: Connection, table: Table, key: dict[str, object], column: str, by: int) -> None:
    """In a table of counters, each of which starts at zero."""
    row = table.update().filter_by(**key)
    if not connection.execute(row.values({column: table.c[column] + by})).rowcount:
        connection.execute(table.insert().values(dict.fromkeys(table.c.keys(), 0) | key | {column: by}))
