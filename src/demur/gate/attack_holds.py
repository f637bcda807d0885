"""What a malicious verdict holds: its pattern until the verdict is corrected, and its host and actor for a time."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from demur.core.case import Case, Kind
from demur.core.findings import Code, Finding
from demur.core.pattern import pattern

# Every host has these, so they say nothing of any other host.
_EVERYWHERE = frozenset(
    {"root", "system", "local service", "network service", "localhost", "127.0.0.1", "::1", "0.0.0.0"}  # noqa: S104
)


def names_of(case: Case) -> set[str]:
    """Its hosts and actors. Untrusted names count too, since they can only hold."""
    names = {name.lower() for party in (*case.targets, *case.actors) for name in party.names}
    return {name for name in names if name.rpartition("\\")[2] not in _EVERYWHERE}


def moments_of(case: Case, now: datetime) -> set[datetime]:
    """A time that an outsider could have written may hold an alert, but cannot move it out of a hold."""
    return {case.certain_time or now, case.time or now}


class _Attack(NamedTuple):
    rule: tuple[str, str]
    pattern: str
    periods: list[tuple[str, int]]
    """Each name, with each minute around which it is held."""


class AttackHolds:
    def __init__(self, duration: timedelta) -> None:
        self._minutes = duration / timedelta(minutes=1)
        self._attacks: dict[str, _Attack] = {}
        self._patterns = defaultdict[tuple[str, str], dict[str, dict[str, None]]](dict)
        """By rule and pattern, the attacks that have it."""
        self._times = defaultdict[str, list[int]](list)

    def add(self, attack_id: str, case: Case, *, decided: datetime, judged: datetime) -> None:
        """The time runs from the verdict too: a host is no cleaner for the attack being found late."""
        self.remove(attack_id)
        minutes = {_minute(each) for each in (*moments_of(case, decided), judged)}
        periods = [(name, minute) for name in names_of(case) for minute in minutes if case.kind is Kind.ALERT]
        attack = self._attacks[attack_id] = _Attack((case.format, case.rule), _sameness(case), periods)
        self._patterns[attack.rule].setdefault(attack.pattern, {})[attack_id] = None
        for name, minute in periods:
            insort(self._times[name], minute)

    def remove(self, attack_id: str) -> None:
        if attack := self._attacks.pop(attack_id, None):
            del self._patterns[attack.rule][attack.pattern][attack_id]
            for name, minute in attack.periods:
                self._times[name].remove(minute)

    def findings(self, case: Case, now: datetime) -> Iterator[Finding]:
        if not self._attacks:
            return
        patterns = self._patterns.get((case.format, case.rule))
        if patterns and (attacks := patterns.get(_sameness(case))):
            yield Finding(Code.CONFIRMED_ATTACK, f"see {next(iter(attacks))}")
        own = [_minute(each) for each in moments_of(case, now)]
        for name in sorted(names_of(case)) if case.kind is Kind.ALERT else ():
            if any(self._is_near(self._times.get(name, []), minute) for minute in own):
                yield Finding(Code.RECENT_ATTACK, name)
                return

    def _is_near(self, attacks: list[int], minute: int) -> bool:
        place = bisect_right(attacks, minute - self._minutes)
        return place < len(attacks) and attacks[place] < minute + self._minutes


def _sameness(case: Case) -> str:
    return pattern(case) if case.kind is Kind.ALERT else case.digest


def _minute(time: datetime) -> int:
    return int(time.timestamp()) // 60
