"""One pass over an export, keeping a count for each pattern and its first alert on disk."""

import os
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, NamedTuple

import msgspec

from demur.core.case import Case, Severity
from demur.core.errors import InputError
from demur.core.findings import Effect
from demur.judges.claims import claiming
from demur.judges.pattern import pattern
from demur.judges.routine import rates
from demur.judges.routine.history import PastPattern, RuleHistory
from demur.judges.routine.parts import MAX_CHARACTERS, Part, parts_of, pattern_of, size_of
from demur.judges.routine.rule import Rule
from demur.judges.routine.slots import Sightings

MAX_PATTERNS = 250_000
CLAIM_SUFFIX = "+claim"


class Family(NamedTuple):
    """What alerts must share to be judged together at all."""

    source: str
    rule: str
    severity: Severity
    claims_approval: bool


@dataclass(slots=True, eq=False)
class Variant:
    """The alerts of one pattern."""

    key: str
    family: Family
    parts: tuple[Part, ...]
    """With their open slots blanked, once the whole export is read. The patterns of one routine share them."""
    parties: tuple[str, ...]
    offset: int
    digest: str
    count: int = 0
    recurs: bool = False
    """Seen in two different alerts, which one alert exported twice is not."""
    first: datetime | None = None
    last: datetime | None = None
    times: "array[int]" = field(default_factory=lambda: array("q"))
    """Of its alerts, in epoch seconds."""


class Survey:
    def __init__(self, cases: Iterable[Case], spool: IO[bytes]) -> None:
        self.variants: dict[str, Variant] = {}
        self.total = 0
        self.unusable = 0
        """Records that nothing may ever permit, such as ambiguous ones."""
        self._spool = spool
        self._parts: dict[Part, Part] = {}
        for case in cases:
            if any(finding.code.effect is Effect.HALT for finding in case.findings):
                self.unusable += 1
            else:
                self._add(case)
        self._parts.clear()
        self.by_rule = defaultdict[tuple[str, str], list[Variant]](list)
        for variant in self.variants.values():
            self.by_rule[variant.family.source, variant.family.rule].append(variant)
        for variants in self.by_rule.values():
            _blank_open_slots(variants)

    def example(self, variant: Variant) -> Case:
        self._spool.seek(variant.offset)
        return msgspec.json.decode(self._spool.readline(), type=Case)

    def _add(self, case: Case) -> None:
        claims = bool(claiming(case.evidence))
        key = pattern(case) + CLAIM_SUFFIX * claims
        variant = self.variants.get(key)
        if variant is None:
            if len(self.variants) == MAX_PATTERNS:
                raise InputError(f"more than {MAX_PATTERNS:,} different alerts; label a shorter period first")
            family = Family(sys.intern(case.source), sys.intern(case.rule), case.severity, claims)
            offset = self._spool.seek(0, os.SEEK_END)
            self._spool.write(msgspec.json.encode(case) + b"\n")
            whole = pattern_of(case)
            found = parts_of(whole) if size_of(whole) <= MAX_CHARACTERS else [Part("", key, trusted=True)]
            parts = tuple([self._parts.setdefault(part, part) for part in found])
            parties = tuple(map(sys.intern, rates.parties(case)))
            variant = Variant(key, family, parts, parties, offset, case.digest)
            self.variants[key] = variant
        elif not variant.recurs:
            variant.recurs = case.digest != variant.digest
        variant.count += 1
        self.total += 1
        if case.time:
            variant.first = min(variant.first or case.time, case.time)
            variant.last = max(variant.last or case.time, case.time)
            variant.times.append(int(case.time.timestamp()))


def _blank_open_slots(variants: Sequence[Variant]) -> None:
    """As the routine judge would, if every one of this rule's alerts were called benign."""
    places: dict[Part, int] = {}
    patterns = tuple(
        PastPattern(
            parts=tuple([places.setdefault(part, len(places)) for part in each.parts]),
            malicious=False,
            seen=Sightings(each.count, min(each.times, default=0), max(each.times, default=0)),
            hours=1,
            example="",
            judged_by=(),
        )
        for each in variants
    )
    rule = Rule(RuleHistory(format="", rule="", parts=tuple(places), patterns=patterns, peaks={}))
    shapes: dict[frozenset[Part], tuple[Part, ...]] = {}
    for each in variants:
        if (shape := rule.shape(frozenset(each.parts))) not in shapes:
            shapes[shape] = tuple(sorted(shape))
        each.parts = shapes[shape]
