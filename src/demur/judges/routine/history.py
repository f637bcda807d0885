"""What the routine judge keeps of a history: each rule's patterns and peak rates.

Slots are worked out from these on first use, so a later verdict can join them without a refit.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import msgspec
from msgspec import Struct

from demur.core.case import Precedent
from demur.core.memo import Memo
from demur.judges.routine import rates
from demur.judges.routine.parts import MAX_CHARACTERS, Part, Pattern, parts_of, pattern_of, size_of
from demur.judges.routine.slots import Sightings, TokenKind, kind_of

MOST_JUDGES_NAMED = 3

RuleKey = tuple[str, str]
"""A format and a rule."""


class PastPattern(Struct, frozen=True, array_like=True, gc=False):
    parts: tuple[int, ...]
    """Places in the rule's `parts`."""
    malicious: bool
    seen: Sightings
    hours: int
    """In how many different hours it was seen."""
    example: str
    judged_by: tuple[str, ...]


class RuleHistory(Struct, frozen=True, kw_only=True, dict=True):
    format: str
    rule: str
    parts: tuple[Part, ...]
    patterns: tuple[PastPattern, ...]
    peaks: dict[str, rates.Counts]
    """By party, of the benign alerts. Empty if they had no times."""

    def __iter__(self) -> Iterator[tuple[frozenset[Part], PastPattern]]:
        return ((frozenset(map(self.parts.__getitem__, each.parts)), each) for each in self.patterns)

    def peak(self, party: str) -> rates.Counts:
        """A stranger gets that of the busiest on its side. So does an outside address: one visit sets no rate."""
        side, _, name = party.partition(" ")
        own = None if kind_of(name) is TokenKind.OUTSIDE else self.peaks.get(party)
        return own or self._busiest.get(side) or (0,) * len(rates.WINDOWS)

    @cached_property
    def _busiest(self) -> dict[str, rates.Counts]:
        return {
            side: rates.most(*(peak for party, peak in self.peaks.items() if party[:2] == side))
            for side in ("on", "by")
        }


class Routines(Struct, frozen=True, dict=True):
    rules: tuple[RuleHistory, ...] = ()

    @classmethod
    def learn(cls, history: Iterable[Precedent]) -> Self:
        """The same history, in any order, gives the same result."""
        by_rule = defaultdict(list)
        for precedent in history:
            by_rule[precedent.case.format, precedent.case.rule].append(precedent)
        return cls(tuple(extended(None, by_rule[rule]) for rule in sorted(by_rule)))

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode(self)).hexdigest()[:16]


def extended(known: RuleHistory | None, precedents: Sequence[Precedent]) -> RuleHistory:
    """The history of one rule, with more verdicts on its alerts."""
    patterns = {(parts, each.malicious): each for parts, each in known or ()}
    peaks = dict(known.peaks) if known else {}
    series = defaultdict[str, rates.Series](rates.Series)
    shared: dict[Part, Part] = {}
    counted = set()

    def read(pattern: Pattern) -> frozenset[Part] | None:
        if size_of(pattern) > MAX_CHARACTERS:
            return None
        return frozenset([shared.setdefault(part, part) for part in parts_of(pattern)])

    parts_by_pattern = Memo(read, lambda pattern: size_of(pattern) + 100 * len(pattern), budget=8_000_000)
    for precedent in sorted(precedents, key=_order):
        case, pattern = precedent.case, pattern_of(precedent.case)
        alert = (rates.identity(case), precedent.malicious, hash(pattern))
        if alert in counted or (own_parts := parts_by_pattern[pattern]) is None:
            continue
        counted.add(alert)
        key = own_parts, precedent.malicious
        patterns[key] = _with(patterns.get(key), precedent)
        if case.time and not precedent.malicious:
            for party in rates.parties(case):
                own = series[party]
                peaks[party] = rates.most(peaks.get(party, ()), own.fire(case.time), precedent.peak)
                if len(own.hours) > 2:  # In time order, older hours are done with.
                    del own.hours[min(own.hours)]
    parts = sorted({part for own, _ in patterns for part in own})
    places = {part: place for place, part in enumerate(parts)}
    placed = (
        msgspec.structs.replace(each, parts=tuple(sorted(map(places.__getitem__, own))))
        for (own, _), each in patterns.items()
    )
    return RuleHistory(
        format=precedents[0].case.format,
        rule=precedents[0].case.rule,
        parts=tuple(parts),
        patterns=tuple(sorted(placed, key=lambda each: (each.parts, each.malicious))),
        peaks=dict(sorted(peaks.items())),
    )


def _order(precedent: Precedent) -> tuple[float, str, str]:
    case = precedent.case
    return case.time.timestamp() if case.time else 0, case.id, precedent.judged_by


def _with(known: PastPattern | None, precedent: Precedent) -> PastPattern:
    time = int(_order(precedent)[0])
    first, last = (int(each.timestamp()) for each in precedent.span) if precedent.span else (time, time)
    judges = dict.fromkeys(filter(None, [*(known.judged_by if known else ()), precedent.judged_by]))
    return PastPattern(
        parts=(),
        malicious=precedent.malicious,
        seen=Sightings(precedent.count, first, last).plus(known.seen if known else None),
        hours=max(known.hours + (time // 3600 != known.seen.last // 3600) if known else 1, precedent.hours),
        example=known.example if known else precedent.case.id,
        judged_by=tuple(judges)[:MOST_JUDGES_NAMED],
    )
