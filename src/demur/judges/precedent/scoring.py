"""The score is the strongest of three signals, each measured against its spread among benign cases.

No signal can fall when text is added, so neither can the score.
"""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from demur.judges.precedent.examples import Example, labels, weights
from demur.judges.precedent.features import Features
from demur.judges.precedent.lexical import Lexical
from demur.judges.precedent.semantic import Embed, Semantic
from demur.judges.precedent.telltales import Telltales
from demur.measure.splits import grouped_folds

Margins = Mapping[str, float]

_FOLDS = 10
# In a tidy history a signal may hardly vary among benign cases; it must not then become a hair trigger.
_LEAST_SPREADS = (0.25, 0.25, 0.05)


class Signals(Struct, frozen=True):
    lexical: Lexical
    telltales: Telltales
    semantic: Semantic

    @classmethod
    def learn(cls, examples: Sequence[Example], embed: Embed) -> Self:
        return cls(Lexical.learn(examples), Telltales.learn(examples), Semantic.learn(examples, embed))

    def read(self, seen: Features, margins: Margins) -> tuple[float, float, float]:
        strongest = max(map(margins.__getitem__, seen.words), default=-2.0)
        return self.lexical.score(seen), self.telltales.score(seen), strongest

    def read_all(self, examples: Sequence[Example], embed: Embed) -> list[tuple[float, float, float]]:
        distinct = {example.features for example in examples}
        margins = self.semantic.margins({word for seen in distinct for word in seen.words}, embed)
        readings = {seen: self.read(seen, margins) for seen in distinct}
        return [readings[example.features] for example in examples]


class Scorer(Struct, frozen=True):
    signals: Signals
    centres: tuple[float, ...]
    spreads: tuple[float, ...]

    def score(self, reading: Sequence[float]) -> float:
        return round(max(self._standardised(reading)), 6)

    def suspects(self, seen: Features, margins: Margins, reading: Sequence[float]) -> dict[str, float]:
        """The terms behind the strongest signal, each with its weight in that signal."""
        standardised = self._standardised(reading)
        match standardised.index(max(standardised)):
            case 0:
                return self.signals.lexical.found(seen)
            case 1:
                return self.signals.telltales.found(seen)
            case _:
                return {word: margins[word] for word in seen.words}

    def _standardised(self, reading: Sequence[float]) -> list[float]:
        scales = zip(reading, self.centres, self.spreads, strict=True)
        return [(value - centre) / spread for value, centre, spread in scales]


def cross_fit(examples: Sequence[Example], embed: Embed, seed: int) -> tuple[Scorer, NDArray[np.float64]]:
    """A scorer learned from every example, and each example's score from one that never saw its group."""
    malicious = labels(examples)
    folds = grouped_folds(np.array([one.group for one in examples]), malicious, folds=_FOLDS, seed=seed)
    readings = np.zeros((len(examples), len(_LEAST_SPREADS)))
    for fold in np.unique(folds):
        signals = Signals.learn(list(compress(examples, folds != fold)), embed)
        readings[folds == fold] = signals.read_all(list(compress(examples, folds == fold)), embed)
    benign, weight = readings[~malicious], weights(examples)[~malicious]
    centres = np.average(benign, axis=0, weights=weight)
    spreads = np.sqrt(np.average((benign - centres) ** 2, axis=0, weights=weight)).clip(min=_LEAST_SPREADS)
    scorer = Scorer(
        Signals.learn(examples, embed), tuple(centres.round(6).tolist()), tuple(spreads.round(6).tolist())
    )
    return scorer, np.array([scorer.score(reading) for reading in readings.tolist()])
