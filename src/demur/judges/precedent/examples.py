"""A history made ready for learning: read once, in a fixed order, with its near-duplicates marked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.case import Case, Precedent
from demur.judges.measure.splits import near_duplicates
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
    # Near-duplicates share most of their words, the rule counting as one word.
    keys = [(seen.words, f"rule={precedent.case.rule}") for precedent, seen in read]
    terms = {(words, rule): words | {rule} for words, rule in set(keys)}
    groups = near_duplicates([terms[key] for key in keys])
    return [
        Example(precedent.case, seen, precedent.malicious, number)
        for (precedent, seen), number in zip(read, groups.tolist(), strict=True)
    ]


def labels(examples: Iterable[Example]) -> NDArray[np.bool_]:
    return np.array([example.malicious for example in examples], bool)


def weights(examples: Sequence[Example]) -> NDArray[np.float64]:
    """Each group weighs one under each verdict, so that a scan counts no more than a lone intrusion."""
    sizes = Counter((example.group, example.malicious) for example in examples)
    return np.array([1 / sizes[example.group, example.malicious] for example in examples])


def representatives(examples: Iterable[Example]) -> list[Example]:
    """One for each group and verdict."""
    return list({(example.group, example.malicious): example for example in examples}.values())
