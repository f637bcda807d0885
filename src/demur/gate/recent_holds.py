"""Which hosts and accounts have had alerts held lately, for policies that ask."""

import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

from demur.core.case import Case, Kind, Severity
from demur.core.hearing import Decision, Hearing, Outcome, Status
from demur.ledger import Ledger

MEMORY = timedelta(days=7)

_LEVELS = {
    "any": Severity.UNKNOWN,
    "medium": Severity.MEDIUM,
    "high": Severity.HIGH,
    "critical": Severity.CRITICAL,
}
# These would have been permits. Counting them would let one hold renew its own window for ever.
_NOT_HOLDS = (Status.SHADOWED, Status.WITHHELD)


class RecentHolds:
    """An index over the ledger, so it also sees what earlier runs and other processes held."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lock = threading.Lock()
        self._built: datetime | None = None
        self._read_to = 0
        self._holds: defaultdict[tuple[str, str], list[tuple[datetime, str]]] = defaultdict(list)

    def catch_up(self, now: datetime) -> None:
        with self._lock:
            if self._built is None or now - self._built > timedelta(days=1):
                self._built, self._read_to = now, 0
                self._holds.clear()
            for sequence, assessment in self._ledger.held(after=self._read_to, since=now - MEMORY):
                self._add(assessment.hearing, assessment.decision)
                self._read_to = sequence

    def add(self, hearing: Hearing, decision: Decision) -> None:
        with self._lock:
            self._add(hearing, decision)

    def minutes_since(self, hearing: Hearing) -> dict[str, int]:
        """For each level, the time to the nearest other hold, before or after: exports come in any order."""
        moment, case = _moment(hearing), hearing.case
        with self._lock:
            nearest = {
                level: min(
                    (gap for name in _names(case) for gap in self._gaps(name, level, moment, case.id)),
                    default=None,
                )
                for level in _LEVELS
            }
        return {level: gap // timedelta(minutes=1) for level, gap in nearest.items() if gap is not None}

    def _add(self, hearing: Hearing, decision: Decision) -> None:
        case = hearing.case
        if case.kind is not Kind.ALERT or decision.outcome is Outcome.PERMIT or decision.status in _NOT_HOLDS:
            return
        hold = (_moment(hearing), case.id)
        for name in _names(case):
            for level in (level for level, least in _LEVELS.items() if case.severity >= least):
                holds = self._holds[name, level]
                place = bisect_left(holds, hold)
                if holds[place : place + 1] != [hold]:
                    holds.insert(place, hold)

    def _gaps(self, name: str, level: str, moment: datetime, case_id: str) -> Iterator[timedelta]:
        holds = self._holds.get((name, level), [])
        place = bisect_left(holds, (moment, case_id))
        around = holds[max(0, place - 1) : place + 2]
        return (abs(moment - time) for time, other in around if other != case_id)


def _moment(hearing: Hearing) -> datetime:
    return hearing.case.time or hearing.now


def _names(case: Case) -> set[str]:
    """Untrusted names count too, since they can only withhold."""
    return {name.lower() for party in (*case.targets, *case.actors) for name in party.names}
