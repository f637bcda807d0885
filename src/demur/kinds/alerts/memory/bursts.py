"""Counts each alert against its rule and parties. The counts are in the ledger, so every process shares them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

import msgspec
from sqlalchemy import Connection

from demur.core.case import Case
from demur.judges.routine import rates
from demur.store.ledger import firings

Firings = dict[str, rates.Counts]
"""By party."""

_Series = tuple[str, str, str]
_encode = msgspec.msgpack.Encoder().encode
_decode_ticks = msgspec.msgpack.Decoder(dict[int, int]).decode
_decode_counts = msgspec.msgpack.Decoder(list[rates.Counts]).decode
_hour_key = lru_cache(maxsize=4096)(firings.key)


def count(connection: Connection, cases: Sequence[Case], now: datetime) -> list[Firings]:
    """In order, under the write lock. An alert that was counted before gets the counts that it had then."""
    times = [case.time or now for case in cases]
    hours = [rates.hour_of(time) for time in times]
    parties = list(map(rates.parties, cases))
    alerts = [
        firings.key(hour, (rates.identity(case), own))
        for case, hour, own in zip(cases, hours, parties, strict=True)
    ]
    periods = {
        _hour_key(near, (case.format, case.rule, party)): (near, (case.format, case.rule, party))
        for case, hour, own in zip(cases, hours, parties, strict=True)
        for party in own
        for near in (hour - 1, hour, hour + 1)
    }
    stored = firings.read(connection, {*alerts, *periods})
    series = defaultdict[_Series, rates.Hours](dict)
    for key in periods.keys() & stored.keys():
        hour, name = periods[key]
        series[name][hour] = rates.expanded(_decode_ticks(stored[key]))

    counted, new, changed = [], {}, set()
    for case, time, hour, own, alert in zip(cases, times, hours, parties, alerts, strict=True):
        if alert in stored:
            counts = _decode_counts(stored[alert])
        else:
            names = [(case.format, case.rule, party) for party in own]
            counts = [rates.fire(series[name], time) for name in names]
            stored[alert] = new[alert] = _encode(counts)
            changed.update([(hour, name) for name in names])
        counted.append(dict(zip(own, counts, strict=True)))
    for hour, name in changed:
        new[_hour_key(hour, name)] = _encode({tick: n for tick, n in enumerate(series[name][hour]) if n})
    firings.write(connection, new)
    return counted
