"""Least squares and probit fits, with variances that allow for clusters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

Array = NDArray[np.float64]

_NEWTON_STEPS = 30
_CONVERGED = 1e-8
_WORST_CONDITION = 1e10


class UnfittableError(Exception):
    """The data do not determine the coefficients. The text says why."""


class Fit(NamedTuple):
    coefficients: Array
    curvatures: Array
    """Each row's weight in the information matrix."""
    residuals: Array
    """Each row's score is its residual times its predictors."""


def least_squares(design: Array, outcome: Array, weights: Array) -> Fit:
    information = (design.T * weights) @ design
    if _is_singular(information):
        raise UnfittableError("a predictor is constant, or follows from the others")
    coefficients = np.linalg.solve(information, design.T @ (weights * outcome)).astype(float)
    return Fit(coefficients, weights, outcome - design @ coefficients)


def probit(design: Array, outcome: Array, weights: Array) -> Fit:
    """Newton's method. Under separation the likelihood has no maximum, so the steps never shrink."""
    least_squares(design, outcome, weights)  # Tells collinear predictors from separation.
    signs, coefficients = 2 * outcome - 1, np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        index = design @ coefficients
        residuals = signs * np.exp(-(index**2) / 2 - log_ndtr(signs * index)) / np.sqrt(2 * np.pi)
        curvatures = weights * residuals * (residuals + index)
        information = (design.T * curvatures) @ design
        if _is_singular(information):
            break
        step = np.linalg.solve(information, design.T @ (weights * residuals))
        if abs(step).max() < _CONVERGED:
            return Fit(coefficients, curvatures, residuals)
        coefficients = coefficients + step
    raise UnfittableError("the predictors separate the outcomes perfectly")


def cluster_influences(fit: Fit, design: Array, clusters: NDArray[np.intp]) -> Array:
    """How far leaving out each cluster moves the coefficients. Its cross-product is the jackknife variance (CR3).

    The plain sandwich is far too small when a treatment varies only between a few clusters.
    """
    weighted = design.T * fit.curvatures
    information = weighted @ design
    members = np.split(np.argsort(clusters), np.cumsum(np.bincount(clusters))[:-1])
    moves = [
        np.linalg.lstsq(
            information - weighted[:, rows] @ design[rows],
            fit.residuals[rows] @ design[rows],
            1 / _WORST_CONDITION,
        )[0]
        for rows in members
    ]
    return np.array(moves) * float(np.sqrt(1 - 1 / len(members)))


def _is_singular(information: Array) -> bool:
    values = np.linalg.eigvalsh(information)
    return not values[0] * _WORST_CONDITION > values[-1] > 0
