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
    targets = [",".join(each.names).lower() for each in case.targets] or [""]
    actors = [",".join(each.names).lower() for each in case.actors]
    return list(dict.fromkeys([*(f"on {name}" for name in targets), *(f"by {name}" for name in actors)]))


def identity(case: Case) -> tuple[object, ...]:
    """An alert that is sent twice has fired once."""
    return case.format, case.sensor, case.rule, case.id, case.time and case.time.timestamp()


def hour_of(time: datetime) -> int:
    return int(time.timestamp()) // 3600


def expanded(ticks: Mapping[int, int]) -> list[int]:
    counts = [0] * _TICKS_IN_AN_HOUR
    for tick, count in ticks.items():
        counts[tick] = count
    return counts


def fire(hours: Hours, time: datetime) -> Counts:
    """Count one more alert. Exports come newest first as often as not, so the fuller side of it counts."""
    hour, tick = divmod(int(time.timestamp()) // _TICK_SECONDS, _TICKS_IN_AN_HOUR)
    if hour not in hours:
        hours[hour] = [0] * _TICKS_IN_AN_HOUR
    own, before, after = hours[hour], hours.get(hour - 1, []), hours.get(hour + 1, [])
    own[tick] += 1
    counts = []
    for window in WINDOWS:
        start, stop = tick + 1 - window.ticks, tick + window.ticks
        earlier = sum(own[max(start, 0) : tick + 1]) + (sum(before[start:]) if start < 0 else 0)
        later = sum(own[tick:stop]) + sum(after[: max(stop - _TICKS_IN_AN_HOUR, 0)])
        counts.append(max(earlier, later))
    return tuple(counts)


def most(*counts: Counts) -> Counts:
    return tuple(map(max, zip(*filter(None, counts), strict=True)))
