"""How much nearer a word lies to those seen only in attacks than to those seen in benign cases."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from demur.judges.precedent.examples import Example, commonest, seen_only_in_attacks
from demur.models.embedding import UNIT, Vectors

Embed = Callable[[Sequence[str]], Vectors]

_REFERENCE_WORDS = 4_000
_WORDS_PER_BLOCK = 1_000


class Semantic(Struct, frozen=True, dict=True):
    """The vectors of the reference words, row after row."""

    hostile: bytes
    benign: bytes

    @classmethod
    def learn(cls, examples: Sequence[Example], embed: Embed) -> Self:
        words = attrgetter("words")
        hostile = seen_only_in_attacks(examples, words, limit=_REFERENCE_WORDS)
        benign = commonest([one for one in examples if not one.malicious], words, limit=_REFERENCE_WORDS)
        return cls(embed(list(hostile)).tobytes(), embed(list(benign)).tobytes())

    def margins(self, words: Iterable[str], embed: Embed) -> dict[str, float]:
        """Each between -1 and 1, give or take rounding."""
        wanted = list(words)
        margins: dict[str, float] = {}
        for start in range(0, len(wanted), _WORDS_PER_BLOCK):
            block = wanted[start : start + _WORDS_PER_BLOCK]
            vectors = embed(block).astype(np.float32)
            hostile, benign = (
                (vectors @ references.reshape(-1, vectors.shape[1]).T).max(axis=1, initial=0)
                for references in self._references
            )
            margins.update(zip(block, ((hostile - benign) / UNIT**2).tolist(), strict=True))
        return margins

    @cached_property
    def _references(self) -> list[NDArray[np.float32]]:
        return [np.frombuffer(rows, np.int8).astype(np.float32) for rows in (self.hostile, self.benign)]
