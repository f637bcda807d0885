"""Which permits people check.

The seed is chosen after the permits are in the chain, so nobody who submits a case can know its fate. It is
then recorded with the chance, so anybody can repeat the draw.
"""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from math import log2
from statistics import median_low
from typing import NamedTuple, Self

from msgspec import Struct
from sqlalchemy import Connection, func, select

from demur.core.decision import Outcome
from demur.server.review import tallies
from demur.store.ledger.notes import Notes
from demur.store.ledger.schema import entries
from demur.store.ledger.stored import tip

DAILY = 20
"""Audits to aim for: ten each for a team of two."""
HIGHEST_CHANCE = 1 / 4
"""Or a quiet gate would save no work."""
_PROBES = 500
_LEEWAY = 1.7
"""A chance stays until it is this far from the ideal one. An even sample gives the tightest bound."""
_MOST_FORESEEN = 6


class Draw(Struct, frozen=True):
    first: int
    last: int
    """With `first`, the entries whose permits took part."""
    rate: float
    seed: str

    @classmethod
    def over(cls, first: int, last: int, rate: float) -> Self:
        return cls(first, last, rate, secrets.token_hex(16))

    def picks(self, assessment_id: str) -> bool:
        ticket = sha256(f"{self.seed}\n{assessment_id}".encode()).digest()
        return int.from_bytes(ticket[:8]) < self.rate * 2**64


DRAWS = Notes("audits", Draw)


class Traffic(NamedTuple):
    """Permits, as far as they are known before a draw."""

    earlier_days: Sequence[int]
    today: int
    """Those in hand included."""
    backlog: int
    """In the chain, behind those in hand."""
    hours: float
    """Of today, or since the ledger began."""
    chances: int
    """How many different ones today's have had."""

    @property
    def usual(self) -> int:
        return median_low([*filter(None, self.earlier_days)] or [0])

    @property
    def known(self) -> int:
        return max(self.usual, self.today + self.backlog, 1)

    @property
    def foreseen(self) -> float:
        """On a first day or in a burst, every doubling would otherwise cost most of a day's audits."""
        if self.backlog or self.known <= _LEEWAY * self.usual:
            return self.known
        return self.known * 24 / max(self.hours, 24 / _MOST_FORESEEN)


def chance(connection: Connection, configured: float | None, permits: int, through: int) -> float:
    """Of each of the next `permits` to be drawn, which lie in the chain up to entry `through`."""
    if configured is not None:
        return configured
    if not permits:
        return HIGHEST_CHANCE
    now, last = datetime.now(UTC), DRAWS.last(connection)
    drawn = connection.scalar(select(entries.c.time).where(entries.c.sequence == DRAWS.latest)) or ""
    traffic = _traffic(connection, permits, through, now)
    return automatic(traffic, last.rate if last else 0, drawn_today=drawn[:10] == str(now.date()))


def automatic(traffic: Traffic, last: float, *, drawn_today: bool) -> float:
    """A power of a half, since each chance is a stratum. It rises only as a day begins."""
    ideal = min(HIGHEST_CHANCE, DAILY / traffic.foreseen)
    was_automatic = 0 < last <= HIGHEST_CHANCE and log2(last).is_integer()
    # A day that one chance has served, such as a backlog's, is not thinned for permits that may never come.
    settled = drawn_today and traffic.chances <= 1 and last < HIGHEST_CHANCE
    affordable = last <= _LEEWAY * (DAILY / traffic.known if settled else ideal)
    if was_automatic and affordable and (drawn_today or ideal <= _LEEWAY * last):
        return last
    return 2.0 ** round(log2(ideal))


def _traffic(connection: Connection, permits: int, through: int, now: datetime) -> Traffic:
    days = tallies.grouped(connection, "day", first_day=str(now.date() - timedelta(7)))
    auditable = {
        day: each[Outcome.PERMIT] - each[tallies.RELEASED] - each[tallies.COVERED]
        for day, each in days.items()
    }
    today = auditable.pop(str(now.date()), 0) + permits
    began = connection.scalar(select(entries.c.time).order_by(entries.c.sequence).limit(1))
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    start = max(midnight, datetime.fromisoformat(began)) if began else midnight
    hours, chances = (now - start) / timedelta(hours=1), len(tallies.by_chance(days[str(now.date())]))
    return Traffic(list(auditable.values()), today, _backlog(connection, through), hours, chances)


def _backlog(connection: Connection, after: int) -> int:
    """From evenly spaced entries, since counting them all at every stride would take too long."""
    behind = range(after + 1, tip(connection) + 1)
    if not behind:
        return 0
    probes = behind[:: len(behind) // _PROBES + 1]
    permits = entries.c.sequence.in_(list(probes)), entries.c.outcome == Outcome.PERMIT.value
    return (connection.scalar(select(func.count()).where(*permits)) or 0) * probes.step
