"""Counts what each method closed: in all, by day and by rule."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import date, tzinfo
from typing import NamedTuple

from msgspec import Struct

from demur.judges.measure.intervals import Rate, resampled_interval
from demur.judges.routine.history import RuleKey
from demur.kinds.alerts.backtest.methods import Event, rule_of

EPISODES_NEEDED = 10
"""With fewer, even no miss at all allows a miss rate of one in three."""

_ONE_SIDE = 0.975


class Share(Struct, frozen=True, omit_defaults=True):
    count: int
    total: int
    interval: tuple[float, float] | None = None
    """At 95%. Only the overall figures have one, and only those that the history can measure."""


class Tally(Struct, frozen=True):
    benign_closed: Share
    attacks_closed: Share
    episodes_missed: Share
    """Of the episodes with an alert here, those of which no alert anywhere was held."""


class Comparison(Struct, frozen=True):
    demur: Tally
    suppression: Tally


class DayComparison(Comparison, frozen=True):
    day: date


class RuleComparison(Comparison, frozen=True):
    format: str
    rule: str


class Results(Struct, frozen=True):
    overall: Comparison
    days: tuple[DayComparison, ...]
    rules: tuple[RuleComparison, ...]
    """The busiest first."""

    @property
    def alerts(self) -> int:
        return self.overall.demur.benign_closed.total + self.overall.demur.attacks_closed.total

    @property
    def miss_rate_measured(self) -> bool:
        return self.overall.demur.episodes_missed.interval is not None


class _Outcome(NamedTuple):
    closed: bool
    group: Hashable
    """Alerts that stand or fall together: an episode, or a benign rule's day."""


def results_of(
    events: Sequence[Event], by_gate: Sequence[bool], by_suppression: Sequence[bool], zone: tzinfo
) -> Results:
    dates = [_day_of(event, zone) for event in events]
    days, rules = defaultdict[date, list[int]](list), defaultdict[RuleKey, list[int]](list)
    for place, event in enumerate(events):
        days[dates[place]].append(place)
        rules[rule_of(event.case)].append(place)
    gate, suppression = _Tallier(events, dates, by_gate), _Tallier(events, dates, by_suppression)

    def both(places: Sequence[int], *, intervals: bool = False) -> tuple[Tally, Tally]:
        return gate.tally(places, intervals), suppression.tally(places, intervals)

    busiest = sorted(rules, key=lambda rule: (-len(rules[rule]), rule))
    return Results(
        Comparison(*both(range(len(events)), intervals=True)),
        tuple(DayComparison(*both(days[day]), day) for day in sorted(days)),
        tuple(RuleComparison(*both(rules[rule]), *rule) for rule in busiest),
    )


def _day_of(event: Event, zone: tzinfo) -> date:
    try:
        return event.time.astimezone(zone).date()
    except OverflowError:  # Some tools write the first or last day of the calendar for "never".
        return event.time.date()


class _Tallier:
    def __init__(self, events: Sequence[Event], dates: Sequence[date], closed: Sequence[bool]) -> None:
        self._events, self._dates, self._closed = events, dates, closed
        self._caught = {event.episode for event, own in zip(events, closed, strict=True) if not own}

    def tally(self, places: Sequence[int], intervals: bool) -> Tally:
        benign, attacks = [], []
        for place in places:
            event, closed = self._events[place], self._closed[place]
            if event.episode is None:
                benign.append(_Outcome(closed, (rule_of(event.case), self._dates[place])))
            else:
                attacks.append(_Outcome(closed, event.episode))
        episodes = [
            _Outcome(each not in self._caught, each) for each in dict.fromkeys(one.group for one in attacks)
        ]
        measured = intervals and len(episodes) >= EPISODES_NEEDED
        return Tally(_share(benign, intervals), _share(attacks, measured), _share(episodes, measured))


def _share(outcomes: Sequence[_Outcome], with_interval: bool) -> Share:
    rate = Rate.of([each.closed for each in outcomes])
    return Share(rate.count, rate.total, _interval(rate, outcomes) if with_interval and outcomes else None)


def _interval(rate: Rate, outcomes: Sequence[_Outcome]) -> tuple[float, float]:
    """Resampled by group, and never narrower than the exact interval for independent alerts."""
    numbers: dict[Hashable, int] = {}
    groups = [numbers.setdefault(each.group, len(numbers)) for each in outcomes]
    if len(numbers) == 1:
        return 0.0, 1.0
    low, high = resampled_interval([each.closed for each in outcomes], groups)
    if low == high:  # Groups that all agree give resampling nothing to vary, so each counts as one trial.
        rate = Rate(round(low * len(numbers)), len(numbers))
    low, high = min(low, rate.lower_bound(_ONE_SIDE)), max(high, rate.upper_bound(_ONE_SIDE))
    return round(low, 6), round(high, 6)
