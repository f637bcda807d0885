"""Words, marks and pairs that past attacks held and no benign case did."""

import math
from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from demur.judges.precedent.examples import Example, seen_only_in_attacks
from demur.judges.precedent.features import Features

_KEPT = 300_000


class Telltales(Struct, frozen=True):
    shares: dict[str, float]
    """For each, the share of attack groups that held it."""

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> Self:
        return cls(seen_only_in_attacks(examples, _terms, limit=_KEPT))

    def found(self, seen: Features) -> dict[str, float]:
        return {term: self.shares[term] for term in self.shares.keys() & _terms(seen)}

    def score(self, seen: Features) -> float:
        return math.log1p(len(self.shares.keys() & _terms(seen)))


def _terms(seen: Features) -> frozenset[str]:
    return seen.words.union(seen.marks, seen.pairs)
