"""Counts, and how far they can be trusted."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

_RESAMPLES = 2000


class NotEstimable(Struct, frozen=True):
    """Stands where a statistic would, when the data cannot give one."""

    reason: str

    def __str__(self) -> str:
        return f"cannot be estimated: {self.reason}"


class Rate(Struct, frozen=True):
    count: int
    total: int

    @property
    def share(self) -> float | None:
        return self.count / self.total if self.total else None

    def upper_bound(self, confidence: float = 0.95) -> float:
        """Exact and one-sided (Clopper-Pearson). It assumes independent cases."""
        from scipy.special import betaincinv

        if self.count == self.total:
            return 1.0
        return float(betaincinv(self.count + 1, self.total - self.count, confidence))

    def lower_bound(self, confidence: float = 0.95) -> float:
        return 1 - Rate(self.total - self.count, self.total).upper_bound(confidence)


def resampled_interval(outcomes: ArrayLike, groups: Sequence[int | str]) -> tuple[float, float]:
    """A two-sided 95% interval for the mean outcome, drawing whole groups, since their cases move together."""
    _, members = np.unique(groups, return_inverse=True)
    sums, sizes = np.bincount(members, np.asarray(outcomes, float)), np.bincount(members)
    random = np.random.default_rng(0)
    draws = (random.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    means = [sums[draw].sum() / sizes[draw].sum() for draw in draws]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
