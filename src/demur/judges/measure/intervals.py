"""Counts, plain or weighted, and how far they can be trusted."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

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

    @classmethod
    def of(cls, outcomes: Sequence[bool]) -> Self:
        return cls(sum(outcomes), len(outcomes))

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
    blocks = np.array_split(range(_RESAMPLES), min(1 + len(sizes) // 500, _RESAMPLES))  # To bound memory.
    draws = (random.integers(len(sizes), size=(len(block), len(sizes))) for block in blocks)
    means = np.concatenate([sums[draw].sum(1) / sizes[draw].sum(1) for draw in draws])
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def auc(scores: ArrayLike, positive: ArrayLike) -> float:
    """How often a positive case scores above a negative one. A tie counts as half."""
    from scipy.stats import mannwhitneyu

    values, chosen = np.asarray(scores, float), np.asarray(positive, bool)
    return float(mannwhitneyu(values[chosen], values[~chosen]).statistic / chosen.sum() / (~chosen).sum())


class Total(NamedTuple):
    """A weighted count."""

    value: float
    variance: float
    heaviest: float
    """What one more member could have added, even where none was found."""

    @classmethod
    def of(cls, strata: Iterable[tuple[float, int]]) -> Self:
        """From each stratum's weight and count."""
        pairs = list(strata)
        return cls(
            sum(weight * count for weight, count in pairs),
            sum(weight**2 * count for weight, count in pairs),
            max((weight for weight, _ in pairs), default=1.0),
        )


def share_interval(part: Total, rest: Total) -> tuple[float, float]:
    """Two-sided at 95%, for part / (part + rest). With equal weights it is Clopper and Pearson's.

    Each total is taken as a gamma variable, with one more of its heaviest member at the end that it raises
    (Fay and Feuer 1997; Fay 1999). So finding nothing in a thinly sampled stratum leaves the interval wide.
    """
    return 1 - _upper(rest, part), _upper(part, rest)


def _upper(part: Total, rest: Total) -> float:
    from scipy.special import betaincinv

    if not rest.value:
        return 1.0
    value, variance = part.value + part.heaviest, part.variance + part.heaviest**2
    quantile = float(betaincinv(value**2 / variance, rest.value**2 / rest.variance, 0.975))
    scaled = quantile * variance / value
    return scaled / (scaled + (1 - quantile) * rest.variance / rest.value)
