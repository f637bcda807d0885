"""Takes a history through each method in time order."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from demur.core.case import Precedent
from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.judges.measure.intervals import NotEstimable
from demur.judges.routine import rates
from demur.kinds.alerts.backtest.methods import Event, SimulatedGate, Suppression, rule_of, timeline
from demur.kinds.alerts.backtest.results import Results, results_of
from demur.kinds.alerts.lists.matching import load_lists
from demur.kinds.alerts.memory.state import Firings
from demur.kinds.interface import Lists
from demur.kinds.memory import Rules
from demur.settings import Settings

_TESTED_SHARE = 0.3
_NO_TIMES = "no alert in the history has a time that could be read"


class Holdout(NamedTuple):
    since: datetime
    learned: int
    """How many alerts were learned from."""
    results: Results
    held_everything: bool
    """The earlier part could not support the miss rate that was asked for."""


def backtest(
    history: Sequence[Precedent],
    settings: Settings,
    policy: Rules,
    delay: timedelta,
    lists: Lists | None = None,
) -> Results:
    """From no knowledge at all. An alert that a method holds gets its verdict `delay` later."""
    events = timeline(history)
    if not events:
        raise InputError(f"a backtest needs event times, and {_NO_TIMES}; see --map and --dates")
    lists = lists or load_lists(settings, Warnings())
    gate = _with_feedback(SimulatedGate(settings, policy, lists, delay=delay), events, delay)
    suppression = _with_feedback(Suppression(), events, delay)
    return results_of(events, gate, suppression, settings.timezone or UTC)


def holdout(
    history: Sequence[Precedent], settings: Settings, policy: Rules, lists: Lists | None = None
) -> Holdout | NotEstimable:
    """Learn from the earlier alerts, and judge the later ones with no further verdicts."""
    events = timeline(history)
    if not events:
        return NotEstimable(_NO_TIMES)
    # By benign alerts, or one large scan would decide where the split falls.
    times = [each.time for each in events if each.episode is None]
    if not times:
        return NotEstimable("no benign alert has a time")
    since = times[int(len(times) * (1 - _TESTED_SHARE))]
    if since == times[0]:
        return NotEstimable("too few benign alerts are earlier than the rest")
    # An episode under way at the split is tested whole, so that its start cannot give away its end.
    late_episodes = {each.episode for each in events if each.time >= since} - {None}

    def is_tested(event: Event) -> bool:
        return event.time >= since or event.episode in late_episodes

    earlier = [each.precedent for each in events if not is_tested(each)]
    lists = lists or load_lists(settings, Warnings())
    gate, suppression = SimulatedGate(settings, policy, lists, earlier), Suppression(earlier)
    tested, by_gate, by_suppression = [], [], []
    for event, firings in _with_firings(events):
        if is_tested(event):
            tested.append(event)
            by_gate.append(gate.closes(event, firings))
            by_suppression.append(suppression.closes(event, firings))
    results = results_of(tested, by_gate, by_suppression, settings.timezone or UTC)
    fitted = gate.judges.fitted
    return Holdout(since, len(earlier), results, bool(fitted and fitted.holds_everything))


def _with_feedback(
    method: SimulatedGate | Suppression, events: Sequence[Event], delay: timedelta
) -> list[bool]:
    """Nobody looks at what was closed, so it teaches nothing."""
    closed, waiting = [], deque[Event]()
    for event, firings in _with_firings(events):
        while waiting and event.time - waiting[0].time >= delay:
            method.learn(waiting.popleft().precedent)
        closed.append(method.closes(event, firings))
        if not closed[-1]:
            waiting.append(event)
    return closed


def _with_firings(events: Sequence[Event]) -> Iterator[tuple[Event, Firings]]:
    series = defaultdict[object, rates.Hours](dict)
    counted: dict[object, Firings] = {}
    current = None
    for event in events:
        if (hour := rates.hour_of(event.time)) != current:  # No window reaches further back than an hour.
            recent = {name: {hour - 1: own[hour - 1]} for name, own in series.items() if hour - 1 in own}
            series, counted, current = defaultdict(dict, recent), {}, hour
        rule, parties = rule_of(event.case), rates.parties(event.case)
        alert = rates.identity(event.case), *parties
        if alert not in counted:  # An alert that is sent twice has fired once.
            counted[alert] = {party: rates.fire(series[rule, party], event.time) for party in parties}
        yield event, counted[alert]
