"""A linear score with a calibrated probability, and how one is fitted."""

from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.linalg import solve
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from demur.judges.heads.features import Floats

_RIDGE = 0.1


class Scaling(Struct, frozen=True):
    """Centres each feature and evens out their spreads, then gives every item the same length."""

    centre: bytes
    factor: bytes

    @classmethod
    def of(cls, items: Floats, emphasis: Floats | float = 1.0) -> Self:
        spreads = items.std(0)
        # With no floor, a feature that never varied would outweigh all others once planted text moved it.
        return cls(_packed(items.mean(0)), _packed(emphasis / np.maximum(spreads, spreads.mean() / 4 + 1e-3)))

    def __call__(self, items: Floats) -> Floats:
        scaled = (items.reshape(len(items), -1) - _unpacked(self.centre)) * _unpacked(self.factor)
        return np.asarray(scaled / (np.linalg.norm(scaled, axis=1, keepdims=True) + 1e-6), np.float32)


class Linear(Struct, frozen=True):
    scaling: Scaling
    weights: bytes
    bias: float

    def __call__(self, items: Floats) -> NDArray[np.float64]:
        return np.asarray(expit(self.scaling(items) @ _unpacked(self.weights) + self.bias), float)


class Lessons(NamedTuple):
    """Scaled items, and then differences between items that ought to score alike."""

    rows: Floats
    targets: NDArray[np.int_]
    """1 or -1 for an item, and 0 for a difference."""
    weights: NDArray[np.float64]
    folds: NDArray[np.intp]


def fit_linear(scaling: Scaling, lessons: Lessons, folds: int) -> list[Linear]:
    """Ridge regression without each fold, and lastly with all. The scores that were held out calibrate them."""
    rows, is_item = lessons.rows, lessons.targets != 0
    kernel = rows @ rows.T + np.outer(is_item, is_item)  # The second term is the bias.
    fits = np.array([_coefficients(kernel, lessons, lessons.folds != fold) for fold in range(folds + 1)])
    held_out = (fits @ kernel)[lessons.folds, np.arange(len(rows))]
    slope, offset = _calibration(held_out[is_item], lessons.targets[is_item] > 0, lessons.weights[is_item])
    return [
        Linear(scaling, _packed(each.astype(np.float32) @ rows), float(each @ is_item + offset))
        for each in slope * fits
    ]


def _coefficients(kernel: Floats, lessons: Lessons, taught: NDArray[np.bool_]) -> NDArray[np.float64]:
    """One for each row. The two verdicts weigh the same, however rare one is."""
    targets, weights = lessons.targets[taught], lessons.weights[taught].copy()
    each_verdict = weights[targets != 0].sum() / 2
    for target in (1, -1):
        weights[targets == target] *= each_verdict / max(weights[targets == target].sum(), 1e-9)
    coefficients = np.zeros(len(taught))
    system = kernel[np.ix_(taught, taught)] + np.diag(_RIDGE / weights)
    coefficients[taught] = solve(system, targets.astype(float), assume_a="pos")
    return coefficients


def _calibration(
    scores: NDArray[np.float64], positive: NDArray[np.bool_], weights: NDArray[np.float64]
) -> tuple[float, float]:
    """Platt's, with his softened labels, so that a few cases cannot make it certain."""
    soft = np.where(positive, 1 - 1 / (weights @ positive + 2), 1 / (weights @ ~positive + 2))

    def loss(line: NDArray[np.float64]) -> float:
        odds = line[0] * scores + line[1]
        return -float(weights @ (soft * log_expit(odds) + (1 - soft) * log_expit(-odds)))

    slope, offset = minimize(loss, np.array([1.0, 0.0]), bounds=[(0, None), (None, None)]).x
    return float(slope), float(offset)


def _packed(values: NDArray[np.floating]) -> bytes:
    return values.astype("<f4").tobytes()


def _unpacked(content: bytes) -> Floats:
    return np.frombuffer(content, "<f4")
