"""How much nearer a word lies to those seen only in attacks than to those seen in benign cases."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from demur.judges.precedent.examples import Example
from demur.models.embedding import UNIT, Vectors

Embed = Callable[[Sequence[str]], Vectors]

_REFERENCE_WORDS = 4_000
_WORDS_PER_BLOCK = 1_000


class Semantic(Struct, frozen=True, dict=True):
    hostile: bytes
    benign: bytes

    @classmethod
    def learn(cls, examples: Sequence[Example], embed: Embed) -> Self:
        words: dict[tuple[int, bool], set[str]] = {}
        for example in examples:
            words.setdefault((example.group, example.malicious), set()).update(example.features.words)
        hostile, benign = Counter[str](), Counter[str]()
        for (_, malicious), held in words.items():
            (hostile if malicious else benign).update(held)
        return cls(
            embed(_commonest(hostile, hostile.keys() - benign.keys())).tobytes(),
            embed(_commonest(benign, set(benign))).tobytes(),
        )

    def margins(self, words: Sequence[str], embed: Embed) -> dict[str, float]:
        margins: dict[str, float] = {}
        for start in range(0, len(words), _WORDS_PER_BLOCK):
            block = words[start : start + _WORDS_PER_BLOCK]
            vectors = embed(block).astype(np.float32)
            margin = _nearest(vectors, self.hostile) - _nearest(vectors, self.benign)
            margins.update(zip(block, (margin / UNIT**2).tolist(), strict=True))
        return margins


def _commonest(groups: Counter[str], words: set[str]) -> list[str]:
    return sorted(words, key=lambda word: (-groups[word], len(word), word))[:_REFERENCE_WORDS]


def _nearest(vectors: NDArray[np.float32], references: bytes) -> NDArray[np.float32]:
    matrix = np.frombuffer(references, np.int8).reshape(-1, vectors.shape[1]).astype(np.float32)
    return np.asarray((vectors @ matrix.T).max(axis=1, initial=0))
