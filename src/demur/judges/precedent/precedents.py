"""What the precedent judge learned. It is stored, so a change here needs a new format of the fitted judge.

The past cases most like a new one are for people; no decision rests on them.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np
from msgspec import Struct

from demur.core.memo import Memo
from demur.core.opinion import Neighbour
from demur.judges.precedent.examples import Example, representatives
from demur.judges.precedent.features import Features
from demur.judges.precedent.scoring import Scorer

_KEPT_PER_VERDICT = 1_000
_SHOWN = 3
ALGORITHM = 5
"""Rises with any change to features, scoring or the stored form."""


class PastCase(Struct, frozen=True, array_like=True):
    id: str
    rule: str
    malicious: bool
    terms: tuple[str, ...]


def past_cases(examples: Sequence[Example]) -> tuple[PastCase, ...]:
    distinct = representatives(examples)
    return tuple(
        PastCase(one.case.id, one.case.rule, verdict, tuple(sorted(one.features.facts | one.features.words)))
        for verdict in (True, False)
        for one in [one for one in distinct if one.malicious is verdict][:_KEPT_PER_VERDICT]
    )


class Neighbourhood:
    def __init__(self, past: Sequence[PastCase]) -> None:
        holders = defaultdict(list)
        for index, case in enumerate(past):
            for term in case.terms:
                holders[term].append(index)
        self._past = past
        self._holders = {term: np.array(indices, np.intp) for term, indices in holders.items()}
        self._sizes = np.array([len(case.terms) for case in past])
        self._terms = frozenset(holders)
        # The hits of a scan differ only in words that no past case holds.
        self._found = Memo(self._search, lambda query: len(query[0]) + 20, budget=200_000)

    def nearest(self, seen: Features) -> tuple[Neighbour, ...]:
        """By the Jaccard overlap of facts and words."""
        terms = seen.facts | seen.words
        return self._found[terms & self._terms, len(terms)]

    def _search(self, query: tuple[frozenset[str], int]) -> tuple[Neighbour, ...]:
        known, size = query
        holders = [self._holders[term] for term in known]
        if not holders:
            return ()
        shared = np.bincount(np.concatenate(holders), minlength=len(self._past))
        overlap = shared / (self._sizes + size - shared)
        nearest = []
        for _ in range(min(_SHOWN, int(np.count_nonzero(shared)))):
            index = overlap.argmax()
            case = self._past[index]
            nearest.append(Neighbour(case.id, case.rule, case.malicious, round(float(overlap[index]), 2)))
            overlap[index] = -1
        return tuple(nearest)


class Precedents(Struct, frozen=True, kw_only=True, dict=True):
    max_miss: float
    warnings: tuple[str, ...]
    embedding: str
    """The identity of the embedding model."""
    sources: tuple[str, ...]
    benign_rules: tuple[tuple[str, str], ...]
    """Each format and rule that has a benign precedent."""
    scorer: Scorer | None
    """None if the history is too small to calibrate on."""
    threshold: float | None
    """Scores below this pass."""
    past_cases: tuple[PastCase, ...]

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode((ALGORITHM, self))).hexdigest()[:16]
