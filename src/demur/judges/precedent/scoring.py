"""The score is a sum of three signals, with weights of zero or more.

No signal can fall when text is added, so neither can the score.
"""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from demur.judges.measure.splits import grouped_folds
from demur.judges.precedent.examples import Example, labels, weights
from demur.judges.precedent.features import Features
from demur.judges.precedent.lexical import Lexical
from demur.judges.precedent.semantic import Embed, Meanings, Semantic, leaning, resemblance, strongest

_FOLDS = 10


class SignalValues(NamedTuple):
    lexical: float
    resemblance: float
    leaning: float


# In a tidy history a signal may hardly vary; it must not then become a hair trigger.
_LEAST_SPREADS = SignalValues(0.25, 0.02, 0.02)


class Signals(Struct, frozen=True):
    lexical: Lexical
    semantic: Semantic

    def read(self, seen: Features, meanings: Meanings) -> SignalValues:
        return SignalValues(self.lexical.score(seen), resemblance(seen, meanings), leaning(seen, meanings))

    def read_all(self, examples: Sequence[Example], embed: Embed) -> list[SignalValues]:
        distinct = {example.features for example in examples}
        meanings = self.semantic.meanings({one for seen in distinct for one in seen.passages}, embed)
        readings = {seen: self.read(seen, meanings) for seen in distinct}
        return [readings[example.features] for example in examples]


class Scorer(Struct, frozen=True):
    signals: Signals
    weights: SignalValues

    def score(self, reading: SignalValues) -> float:
        lexical, resembles, leans = (a * b for a, b in zip(self.weights, reading, strict=True))
        return round(lexical + resembles + leans, 6)

    def bounds(self, seen: Features) -> tuple[float, float]:
        """The least and the most that a case can score, known without embedding any of it."""
        lexical = self.signals.lexical.score(seen)
        return self.score(SignalValues(lexical, 0, 0)), self.score(SignalValues(lexical, 1, 1))

    def suspects(self, seen: Features, meanings: Meanings | None) -> dict[str, float]:
        """The facts, tokens and passages behind a score, each with its part in it."""
        parts = {term: self.weights.lexical * part for term, part in self.signals.lexical.found(seen).items()}
        if meanings is not None:
            for signal, weight in zip(strongest(seen, meanings), self.weights[1:], strict=True):
                for passage, part in signal.items():
                    parts[passage] = parts.get(passage, 0) + weight * part
        return parts


def cross_fit(examples: Sequence[Example], embed: Embed, seed: int) -> tuple[Scorer, NDArray[np.float64]]:
    """A scorer learned from every example, and each example's score from signals that never saw its group."""
    malicious = labels(examples)
    folds = grouped_folds(np.array([one.group for one in examples]), malicious, folds=_FOLDS, seed=seed)
    readings = np.zeros((len(examples), len(SignalValues._fields)))
    taught = {fold: list(compress(examples, folds != fold)) for fold in np.unique(folds)}
    # These come first because they need no vectors, which may still be on their way.
    lexical, *lexicals = map(Lexical.learn, [examples, *taught.values()])
    for (fold, others), own in zip(taught.items(), lexicals, strict=True):
        signals = Signals(own, Semantic.learn(others, embed))
        readings[folds == fold] = signals.read_all(list(compress(examples, folds == fold)), embed)
    signals = Signals(lexical, Semantic.learn(examples, embed))
    scorer = Scorer(signals, _weigh(readings, malicious, weights(examples)))
    return scorer, np.array([scorer.score(SignalValues(*reading)) for reading in readings.tolist()])


def _weigh(
    readings: NDArray[np.float64], malicious: NDArray[np.bool_], weight: NDArray[np.float64]
) -> SignalValues:
    """Logistic regression on the standardised signals, drawn towards weighing them all the same."""
    from scipy.optimize import minimize

    centred = readings - np.average(readings, axis=0, weights=weight)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=weight)).clip(min=_LEAST_SPREADS)
    sign = np.where(malicious, 1.0, -1.0)

    def loss(solution: NDArray[np.float64]) -> float:
        intercept, slopes = solution[0], solution[1:]
        margin = sign * (intercept + centred @ (slopes / spreads))
        return float(weight @ np.logaddexp(0, -margin) + ((slopes - 1) ** 2).sum() / 2)

    bounds = [(None, None), *[(0, None)] * len(spreads)]
    best = minimize(loss, np.ones(len(bounds)), method="L-BFGS-B", bounds=bounds)
    return SignalValues(*(best.x[1:] / spreads).round(4).tolist())
