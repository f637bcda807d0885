"""How often a batch's rules have fired, and which of its hosts and accounts are held. Both are in the ledger."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import compress

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import Decision, DecisionInputs, LedgerFacts
from demur.core.findings import Code, Finding
from demur.judges.routine import RoutineJudge, rates
from demur.kinds.alerts.memory.attack_holds import minutes_of
from demur.kinds.alerts.memory.recent_holds import LEVELS, MEMORY_MINUTES, RecentHolds, judges_passed, keys_of
from demur.kinds.memory import State
from demur.store.ledger import firings

Firings = dict[str, rates.Counts]
"""By party."""

_Series = tuple[str, str, str]
_encode = msgspec.msgpack.Encoder().encode
_decode_ticks = msgspec.msgpack.Decoder(dict[int, int]).decode
_decode_counts = msgspec.msgpack.Decoder(list[rates.Counts]).decode
_hour_key = lru_cache(maxsize=4096)(firings.key)
_NO_FACTS = LedgerFacts()


def _count_firings(connection: Connection, cases: Sequence[Case], now: datetime) -> list[Firings]:
    """In order, under the write lock. An alert that was counted before gets the counts that it had then."""
    times = [case.time or now for case in cases]
    hours = [rates.hour_of(time) for time in times]
    parties = list(map(rates.parties, cases))
    alerts = [
        firings.key(hour, (rates.identity(case), own))
        for case, hour, own in zip(cases, hours, parties, strict=True)
    ]
    active = {
        (hour, (case.format, case.rule, party))
        for case, hour, own in zip(cases, hours, parties, strict=True)
        for party in own
    }
    periods = {
        _hour_key(near, name): (near, name) for hour, name in active for near in (hour - 1, hour, hour + 1)
    }
    stored = firings.read(connection, {*alerts, *periods})
    series = defaultdict[_Series, rates.Series](rates.Series)
    for key in periods.keys() & stored.keys():
        hour, name = periods[key]
        series[name].hours[hour] = rates.expanded(_decode_ticks(stored[key]))

    counted, new, changed = [], {}, set()
    for case, time, hour, own, alert in zip(cases, times, hours, parties, alerts, strict=True):
        if alert in stored:
            counts = _decode_counts(stored[alert])
        else:
            counts = []
            for party in own:
                name = case.format, case.rule, party
                counts.append(series[name].fire(time))
                changed.add((hour, name))
            stored[alert] = new[alert] = _encode(counts)
        counted.append(dict(zip(own, counts, strict=True)))
    for hour, name in changed:
        ticks = series[name].hours[hour]
        new[_hour_key(hour, name)] = _encode(dict(compress(enumerate(ticks), ticks)))
    firings.write(connection, new)
    return counted


class AlertState(State):
    def __init__(
        self,
        batch: Sequence[DecisionInputs],
        findings: Sequence[list[Finding]],
        connection: Connection,
        judge: RoutineJudge,
        levels: Collection[str],
    ) -> None:
        """`levels` are the severities of recent holds that policy asks about."""
        super().__init__(batch, findings)
        self._connection, self._levels, now = connection, levels, batch[0].now
        self._firings: dict[int, rates.Counts] = {}
        if counted := {place: each.case for place, each in enumerate(batch) if judge.info in each.panel}:
            fired = _count_firings(connection, [*counted.values()], now)
            for place, counts in zip(counted, fired, strict=True):
                self.findings[place].extend(judge.bursts(counted[place], counts))
                self._firings[place] = rates.most(*counts.values())
        stored: Iterable[firings.Hold] = ()
        if levels:
            minutes = [minute for each in batch for minute in minutes_of(each.case, now)]
            stored = firings.holds(
                connection,
                {name for each in batch for name in keys_of(each.case)},
                least_severity=int(min(LEVELS[level] for level in levels)),
                minutes=(min(minutes), max(minutes)),
                reach=MEMORY_MINUTES,
            )
        self._holds = RecentHolds(levels, stored)

    def steps(self) -> Iterable[Sequence[int]]:
        """One alert's hold can bear on the others. So the most severe go first, and of those the doubted."""
        places = range(len(self.batch))
        if not self._levels:
            return [places]
        ranks = [(-each.case.severity, judges_passed(each)) for each in self.batch]
        return [sorted(places, key=ranks.__getitem__)]

    def examine(self, place: int, inputs: DecisionInputs) -> DecisionInputs:
        facts, found = inputs.ledger_facts, self.findings[place]
        # A ticket's window was written before anyone knew of the attack. An approval of this very case was not.
        if facts and facts.approved_exactly:
            found = [each for each in found if each.code is not Code.RECENT_ATTACK]
        if nearest := self._holds.minutes_since(inputs.case, inputs.now):
            facts = replace(facts or _NO_FACTS, minutes_since_hold=nearest)
        counts = self._firings.get(place, ())
        return replace(inputs, ledger_facts=facts, findings=(*inputs.findings, *found), firings=counts)

    def decided(self, inputs: DecisionInputs, decision: Decision) -> None:
        self._holds.add(inputs, decision)

    def recorded(self, assessments: Sequence[Assessment]) -> None:
        firings.add_holds(self._connection, self._holds.new)
