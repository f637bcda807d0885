"""A history in time order, with its attacks joined into episodes."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import count
from typing import NamedTuple

from demur.core.case import Case, Precedent

EPISODE_GAP = timedelta(hours=1)

RuleKey = tuple[str, str]


class Event(NamedTuple):
    precedent: Precedent
    time: datetime
    episode: int | None
    """None for a benign alert."""

    @property
    def case(self) -> Case:
        return self.precedent.case


def rule_of(case: Case) -> RuleKey:
    return case.format, case.rule


def timeline(history: Iterable[Precedent]) -> list[Event]:
    """Alerts with no time are left out. An episode is a run of attacks on one target with no long gap."""
    timed = [(each, each.case.time) for each in history if each.case.time]
    timed.sort(key=lambda pair: (pair[1], pair[0].case.id))
    latest: dict[str, tuple[datetime, int]] = {}
    events, numbers = [], count()
    for precedent, time in timed:
        episode = None
        if precedent.malicious:
            # One sensor gives a host's name and address, and another only its address.
            names = [name.lower() for target in precedent.case.targets for name in target.names] or [""]
            earlier = max((latest[name] for name in names if name in latest), default=None)
            episode = earlier[1] if earlier and time - earlier[0] <= EPISODE_GAP else next(numbers)
            latest.update(dict.fromkeys(names, (time, episode)))
        events.append(Event(precedent, time, episode))
    return events
