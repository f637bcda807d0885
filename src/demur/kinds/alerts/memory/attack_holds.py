"""What a malicious verdict holds: its pattern until the verdict is corrected, and its host and actor for a time."""

from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from demur.core.case import Case, Party
from demur.core.findings import Code, Finding
from demur.judges.pattern import pattern
from demur.kinds.memory import ConfirmedAttacks

# Every host has these, so they say nothing of any other host.
_EVERYWHERE = frozenset(
    {"root", "system", "local service", "network service", "localhost", "127.0.0.1", "::1", "0.0.0.0"}  # noqa: S104
)


def names_of(case: Case) -> set[str]:
    """Its hosts and actors. Untrusted names count too, since they can only hold."""
    return names_among(case.targets + case.actors)


def names_among(parties: tuple[Party, ...]) -> set[str]:
    names = {name.lower() for party in parties for name in party.names}
    return {name for name in names if name.rpartition("\\")[2] not in _EVERYWHERE}


def moments_of(case: Case, now: datetime) -> set[datetime]:
    """A time that an outsider could have written may hold an alert, but cannot move it out of a hold."""
    return {case.certain_time or now, case.time or now}


def minutes_of(case: Case, now: datetime) -> list[int]:
    if case.time and not case.findings:
        return [_minute(case.time)]
    return [_minute(each) for each in moments_of(case, now)]


class AttackHolds(ConfirmedAttacks):
    def __init__(self, duration: timedelta) -> None:
        super().__init__()
        self._minutes = duration / timedelta(minutes=1)
        self._periods: dict[str, list[tuple[str, int]]] = {}
        """By attack, each name with each minute around which it is held."""
        self._times = defaultdict[str, list[int]](list)

    def sameness(self, case: Case) -> str:
        return pattern(case)

    def add(self, attack_id: str, case: Case, *, decided: datetime, judged: datetime) -> None:
        """The time runs from the verdict too: a host is no cleaner for the attack being found late."""
        super().add(attack_id, case, decided=decided, judged=judged)
        minutes = {*minutes_of(case, decided), _minute(judged)}
        self._periods[attack_id] = [(name, minute) for name in names_of(case) for minute in minutes]
        for name, minute in self._periods[attack_id]:
            insort(self._times[name], minute)

    def remove(self, attack_id: str) -> None:
        super().remove(attack_id)
        for name, minute in self._periods.pop(attack_id, ()):
            self._times[name].remove(minute)

    def findings(self, case: Case, now: datetime) -> Iterator[Finding]:
        if not self._periods:
            return
        yield from super().findings(case, now)
        own = minutes_of(case, now)
        for name in sorted(names_of(case)):
            if any(self._is_near(self._times.get(name, []), minute) for minute in own):
                yield Finding(Code.RECENT_ATTACK, name)
                return

    def _is_near(self, attacks: list[int], minute: int) -> bool:
        place = bisect_right(attacks, minute - self._minutes)
        return place < len(attacks) and attacks[place] < minute + self._minutes


def _minute(time: datetime) -> int:
    return int(time.timestamp()) // 60
