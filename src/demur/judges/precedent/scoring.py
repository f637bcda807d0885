"""The signals together. Each can only rise when text is added, and none has a negative weight."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from demur.judges.precedent.examples import Example, labels, weights
from demur.judges.precedent.features import Features
from demur.judges.precedent.lexical import Lexical
from demur.judges.precedent.semantic import Embed, Semantic
from demur.measure.splits import grouped_folds

_FOLDS = 10


class Scorer(Struct, frozen=True):
    lexical: Lexical
    semantic: Semantic
    mix: tuple[float, ...] = ()

    @classmethod
    def learn(cls, examples: Sequence[Example], embed: Embed, mix: tuple[float, ...] = ()) -> Self:
        return cls(Lexical.learn(examples), Semantic.learn(examples, embed), mix)

    def signals(self, seen: Features, margins: Mapping[str, float]) -> tuple[float, ...]:
        return self.lexical.score(seen), max(map(margins.__getitem__, seen.words), default=-2.0)

    def score(self, seen: Features, margins: Mapping[str, float]) -> float:
        return _blend(self.mix, self.signals(seen, margins))

    def margins(self, examples: Sequence[Example], embed: Embed) -> dict[str, float]:
        return self.semantic.margins(list({word for one in examples for word in one.features.words}), embed)


def cross_fit(examples: Sequence[Example], embed: Embed, seed: int) -> tuple[Scorer, NDArray[np.float64]]:
    """A scorer learned from every example, and each example's score from one that never saw its group."""
    groups = np.array([example.group for example in examples])
    folds = grouped_folds(groups, labels(examples), folds=_FOLDS, seed=seed)
    signals = np.zeros((len(examples), 2))
    for fold in np.unique(folds):
        scorer = Scorer.learn([examples[i] for i in np.flatnonzero(folds != fold)], embed)
        held_out = [examples[i] for i in np.flatnonzero(folds == fold)]
        margins = scorer.margins(held_out, embed)
        signals[folds == fold] = [scorer.signals(example.features, margins) for example in held_out]
    centre = np.average(signals, axis=0, weights=weights(examples))
    spread = np.sqrt(np.average((signals - centre) ** 2, axis=0, weights=weights(examples)))
    mix = tuple(round(1 / one, 6) if one > 1e-6 else 0.0 for one in spread.tolist())
    return Scorer.learn(examples, embed, mix), np.array([_blend(mix, row) for row in signals.tolist()])


def _blend(mix: Sequence[float], signals: Sequence[float]) -> float:
    return round(sum(weight * signal for weight, signal in zip(mix, signals, strict=True)), 6)
