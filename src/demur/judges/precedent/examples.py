"""A history made ready for learning: read once, in a fixed order, with its near-duplicates marked."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.case import Case, Precedent
from demur.judges.measure.splits import Indices, near_duplicates
from demur.judges.precedent.features import Features, features, outline


class Example(NamedTuple):
    case: Case
    features: Features
    malicious: bool
    group: int


def examples_from(history: Sequence[Precedent]) -> list[Example]:
    """A case listed twice counts once. One too long to judge is left out."""
    distinct = {
        (precedent.case.digest, precedent.malicious): precedent
        for precedent in sorted(history, key=lambda precedent: precedent.case.id)
    }
    shared: dict[Features, Features] = {}
    read = [
        (precedent, shared.setdefault(seen, seen))
        for precedent in map(distinct.__getitem__, sorted(distinct))
        if (seen := features(outline(precedent.case)))
    ]
    groups = _group([(precedent.case, seen) for precedent, seen in read])
    return [
        Example(precedent.case, seen, precedent.malicious, number)
        for (precedent, seen), number in zip(read, groups.tolist(), strict=True)
    ]


def _group(read: Sequence[tuple[Case, Features]]) -> Indices:
    """Near-duplicates share most of their words, the rule counting as one word."""
    keys = [(seen.words, f"rule={case.rule}") for case, seen in read]
    terms = {(words, rule): words | {rule} for words, rule in set(keys)}
    return near_duplicates([terms[key] for key in keys])


def labels(examples: Iterable[Example]) -> NDArray[np.bool_]:
    return np.array([example.malicious for example in examples], bool)


def weights(examples: Sequence[Example]) -> NDArray[np.float64]:
    """Each group weighs one under each verdict, so that a scan counts no more than a lone intrusion."""
    sizes = Counter((example.group, example.malicious) for example in examples)
    return np.array([1 / sizes[example.group, example.malicious] for example in examples])


def representatives(examples: Iterable[Example]) -> list[Example]:
    """One for each group and verdict."""
    return list({(example.group, example.malicious): example for example in examples}.values())


def commonest(
    examples: Sequence[Example], terms: Callable[[Features], frozenset[str]], *, limit: int
) -> dict[str, float]:
    """The terms that most groups hold, each with its share of the groups."""
    held = defaultdict[int, set[str]](set)
    for number, seen in {(example.group, example.features) for example in examples}:
        held[number].update(terms(seen))
    groups = Counter(term for own in held.values() for term in own)
    # Among equally rare terms, those of a small group come first, or a scan's word list would win.
    crowd = {term: len(own) for own in sorted(held.values(), key=len, reverse=True) for term in own}
    kept = sorted(groups, key=lambda term: (-groups[term], crowd[term], term))[:limit]
    return {term: groups[term] / len(held) for term in kept}


def seen_only_in_attacks(
    examples: Sequence[Example], terms: Callable[[Features], frozenset[str]], *, limit: int
) -> dict[str, float]:
    benign: set[str] = set()
    for seen in {example.features for example in examples if not example.malicious}:
        benign.update(terms(seen))
    attacks = [example for example in examples if example.malicious]
    return commonest(attacks, lambda seen: terms(seen) - benign, limit=limit)
