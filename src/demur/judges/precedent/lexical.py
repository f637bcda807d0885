"""Logistic regression on what is present. Facts take any sign; untrusted terms only zero or more."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat
from typing import Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from demur.judges.precedent.examples import Example, weights
from demur.judges.precedent.features import Features

# Weights are whole multiples of 1/_SCALE, so that their sum is exact in any order.
_SCALE = 10_000


class Lexical(Struct, frozen=True):
    intercept: int
    facts: dict[str, int]
    terms: dict[str, int]

    def score(self, seen: Features) -> float:
        facts = sum(map(self.facts.get, seen.facts, repeat(0)))
        terms = sum(map(self.terms.get, seen.words | seen.marks, repeat(0)))
        return (self.intercept + facts + terms) / _SCALE

    def found(self, seen: Features) -> dict[str, float]:
        present = ((self.facts, seen.facts), (self.terms, seen.words | seen.marks))
        return {term: table[term] / _SCALE for table, terms in present for term in table.keys() & terms}

    @classmethod
    def learn(cls, examples: Sequence[Example]) -> Self:
        rows: dict[tuple[Features, bool], float] = defaultdict(float)
        for example, weight in zip(examples, weights(examples).tolist(), strict=True):
            rows[example.features, example.malicious] += weight
        facts = _numbered({fact for seen, _ in rows for fact in seen.facts}, start=1)
        signed = 1 + len(facts)
        # An untrusted term that no attack holds would be given zero, so it needs no column.
        in_attacks = {term for seen, malicious in rows if malicious for term in seen.words | seen.marks}
        terms = _numbered(in_attacks, start=signed)
        present = [
            sorted(
                [
                    0,
                    *map(facts.__getitem__, seen.facts),
                    *filter(None, map(terms.get, seen.words | seen.marks)),
                ]
            )
            for seen, _ in rows
        ]
        solution = _regress(
            present, np.array([label for _, label in rows]), np.array([*rows.values()]), signed
        )
        whole = [round(weight * _SCALE) for weight in solution.tolist()]
        return cls(
            whole[0], *({term: whole[i] for term, i in at.items() if whole[i]} for at in (facts, terms))
        )


def _numbered(terms: set[str], *, start: int) -> dict[str, int]:
    return {term: column for column, term in enumerate(sorted(terms), start)}


def _regress(
    present: list[list[int]], malicious: NDArray[np.bool_], weight: NDArray[np.float64], signed: int
) -> NDArray[np.float64]:
    """Column 0 is the intercept. Only the first `signed` columns may go below zero."""
    from scipy.optimize import Bounds, minimize
    from scipy.sparse import csr_array
    from scipy.special import expit

    columns = np.concatenate(present)
    matrix = csr_array((np.ones(len(columns)), columns, np.cumsum([0, *map(len, present)])))
    free = np.arange(matrix.shape[1]) < signed

    # Scaling a column by its log-count ratio spares telling terms the penalty (Wang and Manning, 2012).
    in_attacks, in_benign = (
        (matrix.T @ (weight * rows) + 0.5) / (weight[rows].sum() + 1) for rows in (malicious, ~malicious)
    )
    ratio = np.log(in_attacks / in_benign)
    scale = np.where(free, abs(ratio), ratio.clip(min=0))
    scale[0] = 10
    sign = np.where(malicious, 1.0, -1.0)

    def loss(solution: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        margin = sign * (matrix @ (scale * solution))
        value = (weight * np.logaddexp(0, -margin)).sum() + (solution**2).sum() / 2
        return value, scale * (matrix.T @ (-sign * weight * expit(-margin))) + solution

    bounds = Bounds(np.where(free, -np.inf, 0.0), np.inf)
    best = minimize(
        loss, np.zeros(len(free)), jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 200}
    )
    return np.asarray(scale * best.x)
