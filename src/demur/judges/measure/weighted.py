"""Shares from a sample whose members stand for unequal numbers of cases."""

from collections.abc import Iterable
from typing import NamedTuple, Self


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
