"""How far two rankings, or two raters, agree."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from demur.judges.measure.intervals import NotEstimable

_FEWEST_PAIRS = 4
_EXACT_UP_TO = 7
_ROUNDING = 1e-12
_Z = float(stats.norm.ppf(0.975))


class Correlation(Struct, frozen=True, kw_only=True):
    rho: float
    t: float | None
    """None where the ranks agree or disagree perfectly."""
    p: float
    """Two-sided, from Student's t as R and SciPy give it. With few pairs it is too small."""
    exact_p: float | None
    """Two-sided, over every ordering. Only for up to seven pairs."""
    interval: tuple[float, float] | None
    """95%, by Fisher's transformation with Bonett and Wright's variance. None where `t` is."""
    n: int


class Agreement(Struct, frozen=True):
    kappa: float
    standard_error: float
    interval: tuple[float, float]
    """95%, for large samples (Fleiss, Cohen and Everitt)."""
    n: int


def spearman(x: ArrayLike, y: ArrayLike) -> Correlation | NotEstimable:
    first, second = np.asarray(x, float), np.asarray(y, float)
    if first.ndim != 1 or first.shape != second.shape:
        raise ValueError("x and y must be of one length")
    n = len(first)
    if n < _FEWEST_PAIRS:
        return NotEstimable(f"it needs at least {_FEWEST_PAIRS} pairs of values, and there are {n}")
    if not np.isfinite([first, second]).all():
        return NotEstimable("a value is not a finite number")
    if not np.ptp(first) or not np.ptp(second):
        return NotEstimable("one of the two measures never varies")
    result = stats.spearmanr(first, second)
    rho, p = float(result.statistic), float(result.pvalue)
    exact_p = _exact_p(first, second) if n <= _EXACT_UP_TO else None
    if abs(rho) > 1 - _ROUNDING:
        return Correlation(rho=float(round(rho)), t=None, p=p, exact_p=exact_p, interval=None, n=n)
    margin = _Z * np.sqrt((1 + rho**2 / 2) / (n - 3))
    low, high = np.tanh(np.arctanh(rho) + np.array([-margin, margin])).tolist()
    t = float(rho * np.sqrt((n - 2) / (1 - rho**2)))
    return Correlation(rho=rho, t=t, p=p, exact_p=exact_p, interval=(low, high), n=n)


def _exact_p(x: NDArray[np.float64], y: NDArray[np.float64]) -> float:
    every_order = stats.PermutationMethod(n_resamples=5040)
    return float(stats.pearsonr(stats.rankdata(x), stats.rankdata(y), method=every_order).pvalue)


def cohen_kappa(
    a: Sequence[Hashable],
    b: Sequence[Hashable],
    *,
    linear: bool = False,
    categories: Sequence[Hashable] | None = None,
) -> Agreement | NotEstimable:
    """`linear` gives part credit to near misses, along `categories`: by default, the sorted labels used."""
    used: set[Any] = {*a, *b}
    place = {label: index for index, label in enumerate(sorted(used) if categories is None else categories)}
    if len(a) != len(b) or not used <= place.keys():
        raise ValueError("the raters must label the same items, with the given categories")
    if len(set(a)) < 2 or len(set(b)) < 2:
        return NotEstimable("a rater never used a second label")
    if set(a).isdisjoint(b):
        return NotEstimable("the raters' labels do not overlap")
    from statsmodels.stats.inter_rater import cohens_kappa

    table = np.zeros((len(place), len(place)))
    np.add.at(table, ([place[label] for label in a], [place[label] for label in b]), 1)
    with np.errstate(all="ignore"):  # Rounding can leave a variance of zero just below it.
        found = cohens_kappa(table, wt="linear" if linear else None)
    kappa, error = float(found.kappa), float(np.nan_to_num(found.std_kappa))
    return Agreement(kappa, error, (max(kappa - _Z * error, -1), min(kappa + _Z * error, 1)), len(a))
