import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from demur.judges.measure.intervals import Rate, resampled_interval
from demur.judges.measure.splits import grouped_folds, near_duplicates


@pytest.mark.parametrize(("count", "total"), [(0, 59), (3, 43), (20, 400), (7, 7)])
def test_bounds_are_the_exact_ones(count, total):
    rate = Rate(count, total)
    assert rate.upper_bound() == pytest.approx(
        binomtest(count, total, alternative="less").proportion_ci().high
    )
    assert rate.lower_bound() == pytest.approx(
        binomtest(count, total, alternative="greater").proportion_ci().low
    )


def test_nothing_measured_rules_nothing_out():
    assert (Rate(0, 0).share, Rate(0, 0).lower_bound(), Rate(0, 0).upper_bound()) == (None, 0, 1)


def test_copies_do_not_narrow_an_interval():
    outcomes, groups = [0, 1] * 5, list(range(10))
    low, high = resampled_interval(outcomes, groups)
    assert low < 0.5 < high
    assert resampled_interval(outcomes * 50, groups * 50) == (low, high)


def test_near_duplicates_are_joined_in_any_order():
    common = frozenset(map(str, range(10)))
    items = [common | {"a"}, frozenset("xyz"), common | {"b"}, frozenset(), frozenset("xy")]
    groups = near_duplicates(items)
    assert groups[0] == groups[2]
    assert len(set(groups)) == 4
    assert list(near_duplicates(items[::-1])) == list(groups[::-1])


@given(st.lists(st.tuples(st.integers(0, 20), st.booleans()), min_size=1), st.integers(0, 9))
def test_folds_keep_groups_whole_and_share_out_the_positive_ones(items, seed):
    groups, labels = map(np.array, zip(*items, strict=True))
    folds = grouped_folds(groups, labels, folds=3, seed=seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    positive = [len(set(groups[labels & (folds == fold)])) for fold in range(3)]
    assert max(positive) - min(positive) <= 1
