"""How much of a treatment's effect runs through a mediator (Imai, Keele and Tingley, 2010).

The reading is causal only if nothing unmeasured moves both the mediator and the outcome.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from demur.judges.measure.intervals import NotEstimable
from demur.lab.statistics.regression import (
    Array,
    Fit,
    UnfittableError,
    cluster_influences,
    least_squares,
    probit,
)

FEWEST_CLUSTERS = 5
RELIABLE_CLUSTERS = 20
_DRAWS = 1000
_LEAST_FITTED = 0.9
_NEGLIGIBLE = 1e-10


class Effect(Struct, frozen=True):
    estimate: float
    monte_carlo: tuple[float, float]
    """95%, from coefficients drawn about their estimates with their cluster-jackknife variance."""
    bootstrap: tuple[float, float] | None
    """95%, from refits on resampled clusters. None if over a tenth of them could not be fitted."""


class Mediation(Struct, frozen=True, kw_only=True):
    """Effects are in the outcome's units, a probability if it is binary, as treatment moves across `contrast`."""

    indirect: Effect
    direct: Effect
    total: Effect
    share: Effect | None
    """Indirect over total. It means little unless the total's interval excludes zero; None if that is zero."""
    contrast: tuple[float, float]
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
        return _estimate(
            models, members, (float(contrast[0]), float(contrast[1])), np.random.default_rng(seed)
        )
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

    def fit(self, weights: Array) -> tuple[Fit, Fit, float]:
        """The mediator's model, the outcome's, and the variance that the first leaves."""
        first = least_squares(self.design[:, :-1], self.design[:, -1], weights)
        kept = weights > 0
        second = (probit if self.binary else least_squares)(
            self.design[kept], self.outcome[kept], weights[kept]
        )
        return first, second, float(np.average(first.residuals**2, weights=weights))

    def effects(self, first: Array, second: Array, variance: float, weights: Array) -> list[float]:
        """Indirect, direct and total. The first two are averaged over both ends of the contrast."""
        mediated = second[-1] * first
        both = second[:-1] + mediated
        base = self.design[:, :-1] @ both - self.design[:, 1] * both[1]
        # Rows hold the treatment that the outcome sees; columns, that which the mediator sees.
        index = base + np.add.outer(second[1] * self.contrast, mediated[1] * self.contrast)[..., None]
        # A probit's mean over the mediator's normal error has a closed form, so that is not simulated.
        expected = ndtr(index / np.sqrt(1 + second[-1] ** 2 * variance)) if self.binary else index
        means = expected @ weights / weights.sum()
        return [np.diff(means, axis=1).mean(), np.diff(means, axis=0).mean(), means[1, 1] - means[0, 0]]


def _estimate(
    models: _Models, members: NDArray[np.intp], contrast: tuple[float, float], random: np.random.Generator
) -> Mediation:
    count, everyone = int(members.max()) + 1, np.ones(len(members))
    first, second, variance = models.fit(everyone)
    point = np.array(models.effects(first.coefficients, second.coefficients, variance, everyone))
    influences = np.hstack(
        [
            cluster_influences(first, models.design[:, :-1], members),
            cluster_influences(second, models.design, members),
        ]
    )
    # Student's t, not the normal: the variance is itself estimated from the clusters, which may be few.
    freedom = count - 2
    noise = random.multivariate_normal(
        np.zeros(influences.shape[1]), influences.T @ influences, _DRAWS, check_valid="ignore"
    ) * np.sqrt(freedom / random.chisquare(freedom, (_DRAWS, 1)))
    split = len(first.coefficients)
    simulated = np.array(
        [
            models.effects(
                first.coefficients + row[:split], second.coefficients + row[split:], variance, everyone
            )
            for row in noise
        ]
    )
    resampled = _resample(models, members, random)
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
        contrast=contrast,
        n=len(members),
        clusters=count,
        cautions=tuple(cautions),
    )


def _resample(models: _Models, members: NDArray[np.intp], random: np.random.Generator) -> Array:
    count, effects = members.max() + 1, []
    for _ in range(_DRAWS):
        weights = np.bincount(random.integers(count, size=count), minlength=count)[members].astype(float)
        with suppress(UnfittableError):
            first, second, variance = models.fit(weights)
            effects.append(models.effects(first.coefficients, second.coefficients, variance, weights))
    return np.array(effects)


def _shares(effects: Array) -> Array:
    defined = effects[effects[:, 2] != 0]
    return np.asarray(defined[:, 0] / defined[:, 2])


def _interval(draws: Array) -> tuple[float, float]:
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)
