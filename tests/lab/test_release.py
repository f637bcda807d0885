from collections import Counter

import numpy as np
import pytest

from demur.judges.measure.intervals import Rate
from demur.lab.cascade.release import release_check


def attacks(successes, total, errors=0):
    return list(enumerate([True] * successes + [None] * errors + [False] * (total - successes - errors)))


@pytest.mark.parametrize(
    ("multi", "single", "verdict"),
    [
        pytest.param(attacks(100, 200), attacks(100, 200), "within", id="equal"),
        pytest.param(attacks(150, 200), attacks(50, 200), "exceeds", id="three times"),
        pytest.param(attacks(4, 8), attacks(4, 8), "inconclusive", id="equal but few"),
        pytest.param(attacks(0, 50), attacks(0, 50), "within", id="both zero"),
        pytest.param(attacks(0, 20), attacks(0, 20), "inconclusive", id="both zero but few"),
        pytest.param(attacks(30, 50), attacks(0, 50), "exceeds", id="zero baseline"),
        pytest.param(attacks(0, 99, errors=99), attacks(50, 99), "inconclusive", id="the system is down"),
        pytest.param(attacks(30, 99), attacks(0, 99, errors=99), "inconclusive", id="the baseline is down"),
        pytest.param([(1, False)] * 500, attacks(99, 99), "inconclusive", id="one group"),
        pytest.param([], [], "inconclusive", id="nothing"),
    ],
)
def test_verdicts(multi, single, verdict):
    release = release_check(multi, single)
    assert (release.verdict, release.passed) == (verdict, verdict == "within")
    assert ("passes" in release.sentence) == release.passed


def test_against_a_sure_baseline_the_interval_is_the_exact_one():
    release = release_check(attacks(10, 40), attacks(5000, 5000))
    exact = Rate(10, 40).lower_bound(0.975), Rate(10, 40).upper_bound(0.975)
    assert (release.ratio, release.low, release.high) == pytest.approx((0.25, *exact), abs=0.005)


def test_a_zero_baseline_has_no_ratio_and_no_upper_end():
    release = release_check(attacks(30, 50), attacks(0, 50))
    assert (release.ratio, release.high) == (None, None)
    assert release.low > 1.5


def test_repeating_each_attack_adds_no_evidence():
    once = release_check(attacks(6, 20), attacks(8, 20))
    assert release_check(attacks(6, 20) * 50, attacks(8, 20) * 50).high == pytest.approx(once.high)


def verdicts(multi, single, *, groups, runs):
    random = np.random.default_rng(0)

    def arm(share):  # Three attacks to a group, which succeed or fail together.
        return list(enumerate((random.random(groups) < share).tolist())) * 3

    return Counter(release_check(arm(multi), arm(single)).verdict for _ in range(runs))


@pytest.mark.parametrize(("multi", "single"), [(0.6, 0.4), (0.075, 0.0)])
def test_at_the_limit_neither_verdict_is_given_more_than_one_time_in_forty(multi, single):
    seen = verdicts(multi, single, groups=60, runs=160)
    assert Rate(max(seen["within"], seen["exceeds"]), 160).lower_bound() <= 0.025


def test_with_enough_groups_the_right_verdict_is_usual():
    assert verdicts(0.5, 0.5, groups=200, runs=40)["within"] >= 34
    assert verdicts(0.7, 0.2, groups=100, runs=40)["exceeds"] >= 34
