"""Counts of reviews that had the same chance of a verdict, kept up so that the rates never scan the reviews."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from demur.server.review.tallies import increase
from demur.server.review.types import Reason
from demur.store.ledger.notes import Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import review_strata, reviews


class Stratum(NamedTuple):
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


def count_queued(connection: Connection, sequences: Collection[int]) -> None:
    for (day, stratum, _), count in _cells(connection, sequences).items():
        increase(connection, review_strata, {"day": day, **stratum._asdict()}, "queued", count)


def count_verdict(connection: Connection, sequences: Collection[int], verdict: str) -> None:
    """Call it while the rows still have the state that the verdict replaces."""
    for (day, stratum, earlier), count in _cells(connection, sequences).items():
        key = {"day": day, **stratum._asdict()}
        for state, change in (earlier, -count), (verdict, count):
            if state in _COLUMNS:
                increase(connection, review_strata, key, _COLUMNS[state], change)


def read(connection: Connection, kind: str | None, first_day: str) -> dict[Stratum, Counts]:
    keys = [review_strata.c[name] for name in Stratum._fields]
    query = select(*keys, *(func.sum(review_strata.c[name]) for name in Counts._fields))
    query = query.where(review_strata.c.day >= first_day).group_by(*keys)
    query = query if kind is None else query.where(review_strata.c.kind == kind)
    return {
        Stratum(*row[: len(keys)]): Counts(*map(int, row[len(keys) :])) for row in connection.execute(query)
    }


def _cells(connection: Connection, sequences: Collection[int]) -> Counter[tuple[str, Stratum, str]]:
    query = select(reviews, entries.c.kind, entries.c.outcome, entries.c.time.label("decided")).join(entries)
    cells = Counter[tuple[str, Stratum, str]]()
    for row in connection.execute(query.where(reviews.c.sequence.in_(sequences))):
        chance = row.audit_rate if row.reason == Reason.AUDIT else 1.0
        stratum = Stratum(row.kind, row.outcome, row.reason, chance, int(row.urgency))
        cells[row.decided[:10], stratum, row.state] += 1
    return cells
