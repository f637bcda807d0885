"""Whether a rule's latest days are unlike its earlier ones.

Alerts come in clumps, so a test that counted them as independent would cry wolf daily. These compare whole days.
"""

from collections.abc import Sequence
from statistics import median
from typing import Literal, NamedTuple

from demur.judges.measure.intervals import Rate

RECENT_DAYS, EARLIER_DAYS = 7, 28
WEEK = 7
"""Volume is judged only against a whole week, or every weekend would be a drift."""
BUSY = 20
"""Alerts in a day."""
_RISE, _FALL, _MORE_HELD = 2, 3, 0.2
_CONFIDENCE = 0.9995


class Day(NamedTuple):
    routine: int
    """Closed, or would have been."""
    held: int

    @property
    def alerts(self) -> int:
        return self.routine + self.held


class Change(NamedTuple):
    what: Literal["up", "down", "silent", "held"]
    before: float
    after: float
    """Routine alerts on a median day, or the share that was held."""


def recent_days(known: int) -> int:
    return min(RECENT_DAYS, known // 2)


def change_in(earlier: Sequence[Day], recent: Sequence[Day]) -> Change | None:
    return _held_more(earlier, recent) or _volume(earlier, recent)


def _volume(earlier: Sequence[Day], recent: Sequence[Day]) -> Change | None:
    if len(earlier) < WEEK:
        return None
    old, new = [day.routine for day in earlier], [day.routine for day in recent]
    before, after = median(old), median(new)
    if after >= BUSY and after > _RISE * max(old):
        return Change("up", before, after)
    if before >= BUSY and _FALL * max(new) < before:
        return Change("down" if any(day.alerts for day in recent) else "silent", before, after)
    return None


def _held_more(earlier: Sequence[Day], recent: Sequence[Day]) -> Change | None:
    old, new = ([day.held / day.alerts for day in days if day.alerts >= BUSY] for days in (earlier, recent))
    if len(old) < 2 or not new:
        return None
    worse = sum(share > max(old) + _MORE_HELD for share in new)
    if 2 * worse < len(recent):
        return None
    before, after = (
        Rate(sum(day.held for day in days), sum(day.alerts for day in days)) for days in (earlier, recent)
    )
    if after.lower_bound(_CONFIDENCE) <= before.upper_bound(_CONFIDENCE):
        return None
    return Change("held", before.count / before.total, after.count / after.total)
