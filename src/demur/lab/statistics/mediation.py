"""How much of a treatment's effect runs through a mediator (Imai, Keele and Tingley, 2010).

The reading is causal only if nothing unmeasured moves both the mediator and the outcome.
"""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from demur.judges.measure.intervals import NotEstimable

Array = NDArray[np.float64]

FEWEST_CLUSTERS = 5
RELIABLE_CLUSTERS = 20
_DRAWS = 1000
_LEAST_FITTED = 0.9
_NEGLIGIBLE = 1e-10


class UnfittableError(Exception):
    """The data do not determine the coefficients. The text says why."""


class Effect(Struct, frozen=True):
    estimate: float
    monte_carlo: tuple[float, float]
    """95%, from coefficients drawn about their estimates with their cluster-jackknife variance."""
    bootstrap: tuple[float, float] | None
    """95%, from refits on resampled clusters. None if over a tenth of them could not be fitted."""


class Mediation(Struct, frozen=True, kw_only=True):
    """Effects are in the outcome's units, a probability if it is binary. `mediate` gives the contrast."""

    indirect: Effect
    direct: Effect
    total: Effect
    share: Effect | None
    """Indirect over total. It means little unless the total's interval excludes zero; None if that is zero."""
    n: int
    clusters: int
    cautions: tuple[str, ...]


def mediate(
    treatment: ArrayLike,
    mediator: ArrayLike,
    outcome: ArrayLike,
    *,
    covariates: ArrayLike | None = None,
    clusters: Sequence[Hashable] | None = None,
    binary: bool = False,
    seed: int = 0,
) -> Mediation | NotEstimable:
    """The mediator's model is linear, and the outcome's is linear or, if `binary`, probit.

    `covariates` has a row of numbers for each case. A treatment with two values is contrasted between them;
    any other, across one standard deviation about its mean.
    """
    t, m, y = (np.asarray(values, float) for values in (treatment, mediator, outcome))
    others = np.empty((len(t), 0)) if covariates is None else np.column_stack([np.asarray(covariates, float)])
    numbers: dict[Hashable, int] = {}
    labels = range(len(t)) if clusters is None else clusters
    members = np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.intp)
    if len({len(each) for each in (t, m, y, others, members)}) > 1 or (binary and not set(y) <= {0, 1}):
        raise ValueError("the columns must be of one length, and a binary outcome 0 or 1")
    try:
        _require_information(t, m, y, others, members)
        contrast = (
            (t.min(), t.max()) if len(set(t)) == 2 else (t.mean() - t.std() / 2, t.mean() + t.std() / 2)
        )
        # Standard units change no effect, and keep the tests for singular fits independent of the scales.
        design = np.column_stack(
            [np.ones(len(t)), *(_standard(each) for each in (t, *others.T, m) if np.ptp(each))]
        )
        models = _Models(design, y, binary, (np.array(contrast) - t.mean()) / t.std())
        return _estimate(models, members, np.random.default_rng(seed))
    except UnfittableError as error:
        return NotEstimable(str(error))


def _require_information(t: Array, m: Array, y: Array, others: Array, members: NDArray[np.intp]) -> None:
    if (clusters := len(set(members))) < FEWEST_CLUSTERS:
        raise UnfittableError(f"it needs at least {FEWEST_CLUSTERS} clusters, and there are {clusters}")
    if not np.isfinite(np.column_stack([t, m, y, others])).all():
        raise UnfittableError("a value is not a finite number")
    for name, values in (("treatment", t), ("mediator", m), ("outcome", y)):
        if np.ptp(values) <= _NEGLIGIBLE * abs(values).max():
            raise UnfittableError(f"the {name} never varies")
    values, counts = np.unique([value for _, value in set(zip(members, t, strict=True))], return_counts=True)
    if len(set(members[t != values[counts.argmax()]])) == 1:
        raise UnfittableError("the treatment differs in only one cluster")
    if len(t) <= others.shape[1] + 3:
        raise UnfittableError("there are no more cases than coefficients")


def _standard(values: Array) -> Array:
    return (values - float(values.mean())) / float(values.std())


@dataclass(frozen=True)
class _Models:
    design: Array
    """A constant, the treatment, the covariates and last the mediator."""
    outcome: Array
    binary: bool
    contrast: Array

    def fit(self, rows: NDArray[np.intp]) -> tuple[Array, float]:
        """The coefficients of the mediator's model and then the outcome's, and the variance that the first leaves."""
        design, outcome = self.design[rows], self.outcome[rows]
        second, _, rank, _ = np.linalg.lstsq(design, outcome, 1e-5)
        if rank < design.shape[1]:
            raise UnfittableError("a predictor is constant, or follows from the others")
        first, (left,), _, _ = np.linalg.lstsq(design[:, :-1], design[:, -1])
        return np.concatenate([first, _probit(design, outcome) if self.binary else second]), left / len(rows)

    def effects(self, coefficients: Array, variance: float, rows: NDArray[np.intp]) -> list[float]:
        """Indirect, direct and total. The first two are averaged over both ends of the contrast."""
        first, second = np.split(coefficients, [self.design.shape[1] - 1])
        mediated = second[-1] * first
        both = second[:-1] + mediated
        base = self.design[rows, :-1] @ both - self.design[rows, 1] * both[1]
        # Rows hold the treatment that the outcome sees; columns, that which the mediator sees.
        index = base + np.add.outer(second[1] * self.contrast, mediated[1] * self.contrast)[..., None]
        # A probit's mean over the mediator's normal error has a closed form, so that is not simulated.
        expected = ndtr(index / np.sqrt(1 + second[-1] ** 2 * variance)) if self.binary else index
        means = expected.mean(axis=2)
        return [np.diff(means, axis=1).mean(), np.diff(means, axis=0).mean(), means[1, 1] - means[0, 0]]


def _probit(design: Array, outcome: Array) -> Array:
    from statsmodels.discrete.discrete_model import Probit

    try:
        with warnings.catch_warnings(action="error"):  # statsmodels only warns that there is no maximum.
            fit = Probit(outcome, design, check_rank=False, hasconst=True).fit(disp=False, skip_hessian=True)
    except (Warning, np.linalg.LinAlgError):
        raise UnfittableError("the predictors separate the outcomes perfectly") from None
    return np.asarray(fit.params)


def _estimate(models: _Models, members: NDArray[np.intp], random: np.random.Generator) -> Mediation:
    count, everyone = int(members.max()) + 1, np.arange(len(members))
    coefficients, variance = models.fit(everyone)
    point = np.array(models.effects(coefficients, variance, everyone))
    # The jackknife (CR3), since the plain sandwich is far too small when a treatment varies between few clusters.
    moves = np.array(
        [each - coefficients for each, _, _ in _refits(models, members, 1 - np.eye(count, dtype=int))]
    )
    if len(moves) < count / 2:
        raise UnfittableError("the fit depends on single clusters")
    # Student's t, not the normal: the variance is itself estimated from the clusters, which may be few.
    spread, freedom = moves.T @ moves * (1 - 1 / count), count - 2
    noise = random.multivariate_normal(np.zeros(len(spread)), spread, _DRAWS, check_valid="ignore")
    noise *= np.sqrt(freedom / random.chisquare(freedom, (_DRAWS, 1)))
    simulated = np.array([models.effects(coefficients + row, variance, everyone) for row in noise])
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(_DRAWS))
    resampled = np.array([models.effects(*each) for each in _refits(models, members, draws)])
    usable = len(resampled) >= _LEAST_FITTED * _DRAWS

    def effect(column: int) -> Effect:
        bootstrap = _interval(resampled[:, column]) if usable else None
        return Effect(float(point[column]), _interval(simulated[:, column]), bootstrap)

    share = None
    if abs(point[2]) > _NEGLIGIBLE * np.ptp(models.outcome):
        bootstrap = _interval(_shares(resampled)) if usable else None
        share = Effect(float(point[0] / point[2]), _interval(_shares(simulated)), bootstrap)
    total, cautions = effect(2), []
    if count < RELIABLE_CLUSTERS:
        cautions.append(
            f"With {count} clusters the intervals may be too narrow, the bootstrap's most of all."
        )
    if len(resampled) < _DRAWS:
        cautions.append(f"{_DRAWS - len(resampled)} of {_DRAWS:,} resamples could not be fitted.")
    if total.monte_carlo[0] <= 0 <= total.monte_carlo[1]:
        cautions.append("The total effect may be zero, so the share mediated means little.")
    return Mediation(
        indirect=effect(0),
        direct=effect(1),
        total=total,
        share=share,
        n=len(members),
        clusters=count,
        cautions=tuple(cautions),
    )


def _refits(
    models: _Models, members: NDArray[np.intp], draws: Iterable[NDArray[np.intp]]
) -> Iterator[tuple[Array, float, NDArray[np.intp]]]:
    """A draw says how many times to take each cluster. One that cannot be fitted is left out."""
    for times in draws:
        rows = np.repeat(np.arange(len(members)), times[members])
        with suppress(UnfittableError):
            yield *models.fit(rows), rows


def _shares(effects: Array) -> Array:
    defined = effects[effects[:, 2] != 0]
    return np.asarray(defined[:, 0] / defined[:, 2])


def _interval(draws: Array) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)
