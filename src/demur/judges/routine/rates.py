"""Counts how often a rule fires for each host and actor, by event time."""

from collections.abc import Mapping, MutableMapping
from datetime import datetime
from typing import NamedTuple

from demur.core.case import Case


class Window(NamedTuple):
    name: str
    ticks: int
    factor: int
    allowance: int

    def limit(self, peak: int) -> int:
        """The allowance keeps a rare rule from bursting at its third alert."""
        return self.factor * peak + self.allowance


WINDOWS = (Window("a minute", 6, factor=2, allowance=10), Window("an hour", 360, factor=4, allowance=60))
_TICK_SECONDS = 10
_TICKS_IN_AN_HOUR = 360

Counts = tuple[int, ...]
"""One for each window."""
Hours = MutableMapping[int, list[int]]
"""For one rule and party: each hour since the epoch, with a count for each of its ticks."""


def parties(case: Case) -> list[str]:
    """An alert with no target still counts against its rule."""
    found = {f"on {','.join(each.names).lower()}": None for each in case.targets} or {"on ": None}
    for each in case.actors:
        found[f"by {','.join(each.names).lower()}"] = None
    return list(found)


def identity(case: Case) -> tuple[object, ...]:
    """An alert that is sent twice has fired once."""
    return case.format, case.sensor, case.rule, case.id, case.time and case.time.timestamp()


def tick_of(time: datetime) -> int:
    return int(time.timestamp()) // _TICK_SECONDS


def hour_of(time: datetime) -> int:
    return int(time.timestamp()) // 3600


def expanded(ticks: Mapping[int, int]) -> list[int]:
    counts = [0] * _TICKS_IN_AN_HOUR
    for tick, count in ticks.items():
        counts[tick] = count
    return counts


def fire(hours: Hours, time: datetime) -> Counts:
    """Count one more alert. Exports come newest first as often as not, so the fuller side of it counts."""
    hour, tick = divmod(tick_of(time), _TICKS_IN_AN_HOUR)
    if hour not in hours:
        hours[hour] = [0] * _TICKS_IN_AN_HOUR
    own, before, after = hours[hour], hours.get(hour - 1), hours.get(hour + 1)
    own[tick] += 1
    counts = []
    for window in WINDOWS:
        start, stop = tick + 1 - window.ticks, tick + window.ticks
        earlier, later = sum(own[start if start > 0 else 0 : tick + 1]), sum(own[tick:stop])
        if before and start < 0:
            earlier += sum(before[start:])
        if after and stop > _TICKS_IN_AN_HOUR:
            later += sum(after[: stop - _TICKS_IN_AN_HOUR])
        counts.append(earlier if earlier > later else later)
    return tuple(counts)


class Series:
    """One rule and party. A burst's alerts mostly share a tick, and then each only adds one to the last."""

    def __init__(self) -> None:
        self.hours: Hours = {}
        self._tick: int | None = None
        self._counts: Counts = ()

    def fire(self, time: datetime) -> Counts:
        if (tick := tick_of(time)) == self._tick:
            self.hours[tick // _TICKS_IN_AN_HOUR][tick % _TICKS_IN_AN_HOUR] += 1
            self._counts = tuple([count + 1 for count in self._counts])
        else:
            self._tick, self._counts = tick, fire(self.hours, time)
        return self._counts


def most(*counts: Counts) -> Counts:
    if len(counts) == 1:
        return counts[0]
    return tuple(map(max, zip(*filter(None, counts), strict=True)))
