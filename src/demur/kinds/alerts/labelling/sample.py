"""Which of a group's alerts the history keeps, and what it says of the traffic that they stand for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from demur.judges.routine import rates
from demur.kinds.alerts.history.stored_cases import Traffic
from demur.kinds.alerts.labelling.groups import Group
from demur.kinds.alerts.labelling.survey import Variant

_OF_EACH_ROUTINE = 200
"""Enough for the judge to open the same slots again, with nearly their whole range."""
_OF_AN_ATTACK = 5
"""Few, since the miss-rate bound counts each as if it were an independent attack."""

Share = list[Variant]
"""A pattern that is kept, then those that it stands for."""


def benign_shares(group: Group) -> Iterator[Share]:
    """Every routine is kept, since the judge closes none that it has not seen."""
    routines = defaultdict(list)
    for variant in group.variants:
        routines[variant.parts].append(variant)
    for variants in routines.values():
        # The keys are digests, so among equally common patterns the first are a fair sample.
        yield [variants[0], *variants[_OF_EACH_ROUTINE:]]
        yield from ([variant] for variant in variants[1:_OF_EACH_ROUTINE])


def malicious_shares(group: Group) -> list[Share]:
    sample = group.varied(_OF_AN_ATTACK)
    others = [variant for variant in group.variants if variant not in sample]
    return [[variant, *others[index :: len(sample)]] for index, variant in enumerate(sample)]


def peaks(variants: Iterable[Variant]) -> dict[str, rates.Counts]:
    """By party, for patterns of one rule."""
    times = defaultdict[str, list[int]](list)
    for variant in variants:
        for party in variant.parties if variant.times else ():
            times[party] += variant.times
    return {party: _peak(own) for party, own in times.items()}


def traffic(share: Sequence[Variant], by_party: Mapping[str, rates.Counts]) -> Traffic | None:
    first, last = share[0].first, share[0].last
    if first is None or last is None:
        return None
    minute, hour = rates.most(*(by_party[party] for party in share[0].parties))
    hours = {time // 3600 for variant in share for time in variant.times}
    return Traffic((minute, hour), len(hours), (first, last))


def _peak(times: list[int]) -> rates.Counts:
    hours: rates.Hours = {}
    return rates.most(*(rates.fire(hours, datetime.fromtimestamp(time, UTC)) for time in sorted(times)))
