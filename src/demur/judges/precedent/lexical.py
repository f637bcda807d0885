"""Logistic regression on what is present. Facts take any sign; untrusted words only zero or more."""

from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from demur.judges.precedent.examples import Example, weights
from demur.judges.precedent.features import Features

SCALE = 10_000
"""Weights are whole multiples of 1/SCALE, so that their sum is exact in any order."""

_PENALTY = 1.0


class Lexical(Struct, frozen=True):
    intercept: int
    facts: dict[str, int]
    words: dict[str, int]
    names: dict[str, int]

    def score(self, seen: Features) -> float:
        total = self.intercept
        for table, terms in zip((self.facts, self.words, self.names), seen, strict=True):
            total += sum(map(table.get, terms, repeat(0)))
        return total / SCALE

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> Self:
        rows: dict[tuple[Features, bool], float] = Counter()  # type: ignore[assignment]
        for example, weight in zip(examples, weights(examples).tolist(), strict=True):
            rows[example.features, example.malicious] += weight
        # An untrusted word that no attack holds would be given zero, so it needs no column.
        vocabularies = [
            sorted({fact for seen, _ in rows for fact in seen.facts}),
            sorted({word for seen, malicious in rows if malicious for word in seen.words}),
            sorted({name for seen, malicious in rows if malicious for name in seen.names}),
        ]
        numbers = iter(range(1, 1 + sum(map(len, vocabularies))))
        columns = [dict(zip(vocabulary, numbers, strict=False)) for vocabulary in vocabularies]
        present = [
            [
                0,
                *sorted(
                    at[term] for at, terms in zip(columns, seen, strict=True) for term in at.keys() & terms
                ),
            ]
            for seen, _ in rows
        ]
        signed = 1 + len(vocabularies[0])
        solution = _regress(present, [malicious for _, malicious in rows], list(rows.values()), signed)
        whole = [round(weight * SCALE) for weight in solution.tolist()]
        return cls(whole[0], *({term: whole[i] for term, i in at.items() if whole[i]} for at in columns))


def _regress(
    present: list[list[int]], malicious: list[bool], row_weights: list[float], signed: int
) -> NDArray[np.float64]:
    """Column 0 is the intercept. Only the first `signed` columns may go below zero."""
    from scipy.optimize import Bounds, minimize
    from scipy.sparse import csr_array
    from scipy.special import expit

    columns = np.concatenate(present)
    matrix = csr_array((np.ones(len(columns)), columns, np.cumsum([0, *map(len, present)])))
    sign, weight = np.where(malicious, 1.0, -1.0), np.array(row_weights)
    position = np.arange(columns.max() + 1)
    penalty = np.where(position > 0, _PENALTY, 0.01)

    def loss(solution: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        margin = sign * (matrix @ solution)
        value = (weight * np.logaddexp(0, -margin)).sum() + (penalty * solution**2).sum() / 2
        return value, matrix.T @ (-sign * weight * expit(-margin)) + penalty * solution

    bounds = Bounds(np.where(position < signed, -np.inf, 0.0), np.inf)
    start = np.zeros(len(position))
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 200}).x
