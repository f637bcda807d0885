"""What a case's passages mean, by embedding. Readings are sums of integers, so no rounding can lower one."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib.resources import files
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from demur.judges.backends.embedding import THREADS, UNIT, Vectors
from demur.judges.precedent.examples import Example, labels, weights
from demur.judges.precedent.features import Features

Embed = Callable[[Sequence[str]], Vectors]

_ALIKE = UNIT**2
"""The similarity of a passage to itself, give or take rounding."""
_STRONGEST = 10
_REFERENCES = 8_000
_PASSAGES_PER_BLOCK = 500
# A general phrase never matches as closely as a past passage in the same jargon, so it is given a start.
_HEAD_START = round(0.25 * _ALIKE)


class Meaning(NamedTuple):
    """Of one passage. Both lie between 0 and `_ALIKE`."""

    margin: int
    """How much nearer it is to the nearest hostile reference than to the nearest benign one."""
    leaning: int
    """How far a single word points from the average benign case to the average attack."""


Meanings = Mapping[str, Meaning]


class References(Struct, frozen=True, dict=True):
    """The vectors of one verdict, row after row."""

    past: bytes
    general: bytes

    @classmethod
    def of(cls, passages: Iterable[str], phrases: str, embed: Embed) -> Self:
        general = (files(__package__) / "phrases" / phrases).read_text(encoding="utf-8").splitlines()
        return cls(embed(list(passages)).tobytes(), embed(general).tobytes())

    def nearest(self, vectors: NDArray[np.float32]) -> NDArray[np.float32]:
        past, general = (
            (vectors @ rows.reshape(-1, vectors.shape[1]).T).max(axis=1, initial=0) for rows in self._rows
        )
        return np.asarray(np.maximum(past, general + _HEAD_START).clip(max=_ALIKE))

    @cached_property
    def _rows(self) -> list[NDArray[np.float32]]:
        return [np.frombuffer(rows, np.int8).astype(np.float32) for rows in (self.past, self.general)]


class Semantic(Struct, frozen=True, dict=True):
    hostile: References
    benign: References
    familiar: tuple[str, ...]
    """The benign reference passages. They have no margin."""
    direction: bytes

    @classmethod
    def learn(cls, examples: Sequence[Example], embed: Embed) -> Self:
        harmless = [one for one in examples if not one.malicious]
        ever_benign = frozenset[str]().union(*{one.features.passages for one in harmless})
        hostile = _commonest([one for one in examples if one.malicious], without=ever_benign)
        benign = _commonest(harmless)
        return cls(
            References.of(hostile, "hostile.txt", embed),
            References.of(benign, "routine.txt", embed),
            tuple(benign),
            _direction(examples, embed),
        )

    def meanings(self, passages: Iterable[str], embed: Embed) -> dict[str, Meaning]:
        meanings = dict.fromkeys(passages, Meaning(0, 0))
        wanted = [passage for passage in meanings if " " not in passage or passage not in self._familiar]
        blocks = [wanted[at : at + _PASSAGES_PER_BLOCK] for at in range(0, len(wanted), _PASSAGES_PER_BLOCK)]
        with ThreadPoolExecutor(THREADS) as pool:
            for found in pool.map(self._meanings_of, blocks, map(embed, blocks)):
                meanings.update(found)
        return meanings

    def _meanings_of(self, passages: list[str], embedded: Vectors) -> dict[str, Meaning]:
        vectors = embedded.astype(np.float32)
        new = np.array([passage not in self._familiar for passage in passages])
        readings = np.zeros((len(passages), 2), np.int64)
        readings[new, 0] = self.hostile.nearest(vectors[new]) - self.benign.nearest(vectors[new])
        if self.direction:
            readings[:, 1] = vectors @ np.frombuffer(self.direction, np.int8)
        return dict(zip(passages, map(Meaning._make, readings.clip(0, _ALIKE).tolist()), strict=True))

    @cached_property
    def _familiar(self) -> frozenset[str]:
        return frozenset(self.familiar)


def resemblance(seen: Features, meanings: Meanings) -> float:
    """The mean of the ten largest margins, those that are lacking counted as zero. From 0 to 1."""
    margins = [meanings[passage].margin for passage in seen.passages]
    return sum(heapq.nlargest(_STRONGEST, margins)) / (_STRONGEST * _ALIKE)


def leaning(seen: Features, meanings: Meanings) -> float:
    """That of the word that leans furthest. From 0 to 1."""
    return max((meanings[word].leaning for word in seen.words), default=0) / _ALIKE


def strongest(seen: Features, meanings: Meanings) -> tuple[dict[str, float], dict[str, float]]:
    """The passages that make up the resemblance, and the word that gives the leaning, with their parts."""
    margins = heapq.nlargest(_STRONGEST, ((meanings[one].margin, one) for one in seen.passages))
    leanings = heapq.nlargest(1, ((meanings[word].leaning, word) for word in seen.words))
    return (
        {passage: margin / (_STRONGEST * _ALIKE) for margin, passage in margins},
        {word: leans / _ALIKE for leans, word in leanings},
    )


def _commonest(examples: Sequence[Example], without: frozenset[str] = frozenset()) -> list[str]:
    """The passages that most groups hold."""
    held = defaultdict[int, set[str]](set)
    for number, seen in {(example.group, example.features) for example in examples}:
        held[number].update(seen.passages - without)
    groups = Counter(passage for own in held.values() for passage in own)
    # Among equally rare passages, those of a small group come first, or a scan's word list would win.
    crowd = {passage: len(own) for own in sorted(held.values(), key=len, reverse=True) for passage in own}
    return sorted(groups, key=lambda passage: (-groups[passage], crowd[passage], passage))[:_REFERENCES]


def _direction(examples: Sequence[Example], embed: Embed) -> bytes:
    """From the average word of benign cases to that of attacks. Empty if there is no difference."""
    malicious, weight = labels(examples), weights(examples)
    totals = {verdict: float(weight[malicious == verdict].sum()) for verdict in (True, False)}
    pulls = defaultdict[frozenset[str], float](float)
    for example, own in zip(examples, weight.tolist(), strict=True):
        pulls[example.features.words] += (own if example.malicious else -own) / totals[example.malicious]
    shares = defaultdict[str, float](float)
    for words, pull in pulls.items():
        for word in words:
            shares[word] += pull / len(words)
    vocabulary = sorted(shares)
    direction = np.einsum("w,wd->d", np.array([shares[word] for word in vocabulary]), embed(vocabulary))
    if not direction.any():
        return b""
    return bytes((UNIT * direction / np.linalg.norm(direction)).round().clip(-127, 127).astype(np.int8))
