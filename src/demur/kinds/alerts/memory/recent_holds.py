"""Which hosts and accounts have had alerts held lately. It is read and written under the ledger's write lock."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from hashlib import blake2b

from demur.core.case import Case, Party, Severity
from demur.core.decision import Decision, DecisionInputs, Outcome, Status
from demur.core.findings import Code, Effect
from demur.core.memo import Memo
from demur.core.opinion import Disposition
from demur.judges.routine import rates
from demur.kinds.alerts.memory.attack_holds import minutes_of, names_among
from demur.store.ledger.firings import Hold

LEVELS = {
    "any": Severity.UNKNOWN,
    "medium": Severity.MEDIUM,
    "high": Severity.HIGH,
    "critical": Severity.CRITICAL,
}
MEMORY_MINUTES = 7 * 24 * 60


class RecentHolds:
    def __init__(self, levels: Collection[str], stored: Iterable[Hold] = ()) -> None:
        """`levels` are those that policy asks about."""
        self.new: set[Hold] = set()
        self._levels = [(level, least) for level, least in LEVELS.items() if level in levels]
        self._holds = defaultdict[tuple[str, str], list[tuple[int, str]]](list)
        for hold in sorted(stored):
            self._index(hold)

    def minutes_since(self, case: Case, now: datetime) -> dict[str, int]:
        """For each level, the time to the nearest other hold, before or after: exports come in any order."""
        nearest: dict[str, int] = {}
        for name in keys_of(case) if self._holds else ():
            for level, _ in self._levels:
                holds = self._holds.get((name, level), ())
                for minute in minutes_of(case, now) if holds else ():
                    place = bisect_left(holds, (minute, ""))
                    for other, alert in holds[max(0, place - 3) : place + 3]:
                        if alert != _alert_key(case) and (gap := abs(other - minute)) <= MEMORY_MINUTES:
                            nearest[level] = min(gap, nearest.get(level, gap))
        return nearest

    def add(self, inputs: DecisionInputs, decision: Decision) -> None:
        if is_hold(inputs, decision):
            case = inputs.case
            severity, minutes, alert = int(case.severity), minutes_of(case, inputs.now), _alert_key(case)
            for name in keys_of(case):
                for minute in minutes:
                    self.new.add(hold := Hold(name, severity, minute, alert))
                    self._index(hold)

    def _index(self, hold: Hold) -> None:
        for level, least in self._levels:
            if hold.severity >= least:
                holds, entry = self._holds[hold.name, level], (hold.minute, hold.alert)
                if holds[(place := bisect_left(holds, entry)) : place + 1] != [entry]:
                    insort(holds, entry)


def keys_of(case: Case) -> Sequence[str]:
    return _keys[case.targets, case.actors]


_OF_THE_HOST = {Code.RECENT_ATTACK, Code.CRITICAL_ASSET}
_ONLY_PASSES = {Disposition.PASS}


def is_hold(inputs: DecisionInputs, decision: Decision) -> bool:
    """Not one that only its host kept open, or a hold would renew itself for ever."""
    if decision.outcome is Outcome.PERMIT or decision.status in (Status.SHADOWED, Status.WITHHELD):
        return False
    objections = {each.code for each in decision.findings if each.code.effect is not Effect.NOTE}
    return not (judges_passed(inputs) and decision.outcome is Outcome.REVIEW and objections <= _OF_THE_HOST)


def judges_passed(inputs: DecisionInputs) -> bool:
    return {each.disposition for each in inputs.evaluations} == _ONLY_PASSES


def _alert_key(case: Case) -> str:
    """Some products give every alert of a type the same id."""
    return _digest(repr(rates.identity(case)))


def _digest(name: str) -> str:
    return blake2b(name.encode(errors="replace"), digest_size=8).hexdigest()


_keys = Memo[tuple[tuple[Party, ...], tuple[Party, ...]], list[str]](
    lambda sides: list(map(_digest, names_among(sides[0] + sides[1]))),
    lambda sides: 2 * len(str(sides)) + 500,
    budget=4_000_000,
)
