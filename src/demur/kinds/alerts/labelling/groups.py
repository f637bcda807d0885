"""Gathers the routine judge's routines into groups that an analyst can honestly judge together.

The judge takes a scan for thousands of routines, and a dozen mail users for a dozen. To spare keys, routines
also join if they agree on every word, bar one at a time that varies while all the rest stay the same.
Similarity would let one telling word hide among fifty shared ones.
"""

import re
import sys
from bisect import insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from demur.judges.routine.parts import Part
from demur.judges.routine.slots import TokenKind, kind_of
from demur.kinds.alerts.labelling.survey import Family, Variant

_MANY_VALUES = 8
_MOST_WILDCARDS = 2
_CANDIDATES = 3
_COMMON = 50
"""Clusters with this many alerts each are no rare intrusion, so two are enough to merge."""
_RARE = 20
"""A pattern this many times rarer than its group's typical one is asked about apart."""
_MOST_WORDS = 300
_WORD = re.compile(r"""(?:\{any [^{}]*\}|[^\s",=])+""")
_BLANK = re.compile(r"\{any [^{}]*\}")
_CODE_LENGTH = re.compile(r"(?<=\{any code) of \d+")
"""The judge tells /page9 from /page10, and an analyst need not."""
_UNUSUAL = re.compile(r"\.\.|[^A-Za-z0-9._/-]")

Words = tuple[str, ...]
Clusters = dict[Words, list[Variant]]


class Group:
    def __init__(self, variants: Iterable[Variant]) -> None:
        self.variants = sorted(variants, key=lambda variant: (-variant.count, variant.key))
        self.family = self.variants[0].family
        self.count = sum(variant.count for variant in self.variants)

    def varied(self, limit: int) -> list[Variant]:
        """The commonest pattern, then always the one with the most words not yet seen."""
        pool = self.variants[:: max(1, len(self.variants) // (20 * limit))]
        chosen = [pool.pop(0)]
        seen = set(_words(chosen[0].parts))
        while pool and len(chosen) < limit:
            chosen.append(max(pool, key=lambda variant: len(set(_words(variant.parts)) - seen)))
            pool.remove(chosen[-1])
            seen.update(_words(chosen[-1].parts))
        return chosen

    def split(self) -> "list[Group]":
        """Few patterns come apart at once; many, by the word that divides them most evenly, or in half."""
        size = len(self.variants)
        if size <= _MANY_VALUES:
            return [Group([variant]) for variant in self.variants]
        held = Counter(word for variant in self.variants for word in _words(variant.parts))
        word = min(held, key=lambda word: (abs(2 * held[word] - size), word))
        ordered = sorted(
            self.variants, key=lambda variant: (word not in _words(variant.parts), _words(variant.parts))
        )
        cut = held[word] if size / 10 <= held[word] < size else size // 2
        return _largest_first([ordered[:cut], ordered[cut:]])


def group(variants: Iterable[Variant]) -> list[Group]:
    families = defaultdict[Family, list[Variant]](list)
    for variant in variants:
        families[variant.family].append(variant)
    return _largest_first(members for family in families.values() for members in _gather(family))


def _largest_first(parts: Iterable[list[Variant]]) -> list[Group]:
    return sorted(map(Group, parts), key=lambda each: (-each.count, each.variants[0].key))


def _gather(family: list[Variant]) -> Iterator[list[Variant]]:
    # Scattered values make one story only when one actor is behind them all.
    by_actor = defaultdict[str, list[Variant]](list)
    for variant in family:
        by_actor[repr([party for party in variant.parties if party.startswith("by ")])].append(variant)
    clusters: Clusters = {}
    alone = []
    for actor, own in by_actor.items():
        for words, members in _widen(_by_words(own), values_needed=_MANY_VALUES).items():
            if any(_words(member.parts) != words for member in members):
                clusters[tuple(sorted((f" {actor}", *words)))] = members
            else:
                alone += members
    clusters |= _by_words(alone)

    common = {words: members for words, members in clusters.items() if _alerts(members) >= _COMMON}
    rest = [members for words, members in clusters.items() if words not in common]
    for members in (*_widen(common, values_needed=2).values(), *rest):
        typical = _typical_count(members)
        yield [variant for variant in members if variant.count * _RARE > typical]
        yield from _by_words(each for each in members if each.count * _RARE <= typical).values()


def _alerts(members: list[Variant]) -> int:
    return sum(variant.count for variant in members)


def _by_words(variants: Iterable[Variant]) -> Clusters:
    clusters = defaultdict[Words, list[Variant]](list)
    for variant in variants:
        clusters[_words(variant.parts)].append(variant)
    return clusters


def _widen(clusters: Clusters, *, values_needed: int) -> Clusters:
    """Merge clusters that differ in one word, wherever enough do; then again, for another word."""
    for _ in range(_MOST_WILDCARDS if len(clusters) >= values_needed else 0):
        frequency = Counter(word for words in clusters for word in words)
        slots = {words: _slots(words, frequency) for words in clusters}
        values = Counter(slot for own in slots.values() for slot, _ in own)
        widened = defaultdict[Words, list[Variant]](list)
        for words, members in clusters.items():
            slot, word = max(slots[words], key=lambda candidate: values[candidate[0]])
            widened[_with_wildcard(words, word) if values[slot] >= values_needed else words] += members
        clusters = widened
    return clusters


def _slots(words: Words, frequency: Counter[str]) -> list[tuple[int, str]]:
    """The rarest words, each with a name for what is left without it."""
    rarest = sorted(words, key=frequency.__getitem__)[:_CANDIDATES]
    return [(hash(_with_wildcard(words, word)), word) for word in rarest]


def _with_wildcard(words: Words, word: str) -> Words:
    rest = list(words)
    rest.remove(word)
    insort(rest, _wildcard(word))
    return tuple(rest)


@lru_cache(maxsize=4096)
def _wildcard(word: str) -> str:
    """It stands only for words of one shape, so `../` or a quote never joins plain paths."""
    if word.startswith(" "):
        return word
    if (kind := kind_of(word)) in (TokenKind.INSIDE, TokenKind.OUTSIDE):
        return f" any {kind}"
    return " any word " + "".join(sorted(set(_UNUSUAL.findall(_BLANK.sub("a", word)))))


@lru_cache(maxsize=16384)
def _words(parts: tuple[Part, ...]) -> Words:
    """A set, so that a value in several fields varies as one. No alert's word can begin with a space."""
    words = {word for part in parts for word in _WORD.findall(_CODE_LENGTH.sub("", part.value))}
    if len(words) > _MOST_WORDS:
        return (f" {parts}",)
    words.add(f" fields {sorted({part.field for part in parts})}")
    return tuple(map(sys.intern, sorted(words)))


def _typical_count(members: list[Variant]) -> int:
    """How often the median alert's pattern occurs."""
    counts = sorted(variant.count for variant in members)
    remaining = sum(counts) / 2
    while (remaining := remaining - counts[-1]) > 0:
        counts.pop()
    return counts[-1]
