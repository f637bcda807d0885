"""From out-of-fold scores to a threshold.

If k of n past attacks score under the threshold, a new one like them does so with probability at most
(k + 1) / (n + 1). That must be within the budget. So must the share missed when each group of
near-duplicates weighs the same, or one scan's many hits would pay for missing every rare intrusion.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from demur.judges.precedent.examples import Example

_SLACK = 1e-9
_STEP = 1e-6
_BENIGN_PASSED = 0.95


def attacks_needed(max_miss: float) -> int:
    return math.ceil(1 / max_miss - 1 - _SLACK)


def distinct_attacks(examples: Iterable[Example]) -> int:
    """Copies that differ only in times, ids and numbers are one attack."""
    return len({example.features for example in examples if example.malicious})


def choose_threshold(
    scores: NDArray[np.float64], malicious: NDArray[np.bool_], weights: NDArray[np.float64], max_miss: float
) -> float | None:
    """Scores below the threshold pass. None if no benign case can be closed within the budget."""
    order = np.argsort(scores[malicious], kind="stable")
    if len(order) < attacks_needed(max_miss):
        return None
    by_case = math.floor(max_miss * (len(order) + 1) - 1 + _SLACK)
    missed = np.cumsum(weights[malicious][order])
    by_group = int((missed <= max_miss * missed[-1] + _SLACK).sum())
    ceiling = scores[malicious][order[min(by_case, by_group, len(order) - 1)]]
    closed = scores[~malicious & (scores < ceiling)]
    # Anything higher would spend the budget and close nothing more.
    return round(float(closed.max()) + _STEP, 6) if len(closed) else None


def benign_ceiling(scores: NDArray[np.float64], malicious: NDArray[np.bool_]) -> float:
    """With no miss budget to keep, a second objector speaks only of what scores above nearly all benign cases."""
    return round(float(np.quantile(scores[~malicious], _BENIGN_PASSED, method="higher")) + _STEP, 6)
