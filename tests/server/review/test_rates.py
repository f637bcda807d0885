from collections import Counter

import numpy as np
import pytest

from demur.judges.measure.intervals import NotEstimable, Rate, Total, share_interval
from demur.server.review.rates import from_counts
from demur.server.review.tallies import Counts, Stratum


def audit(rate, band=0):
    return Stratum("alert", "permit", "audit", rate, band)


def held(band=0):
    return Stratum("alert", "review", "held", 1.0, band)


REPORTED = Stratum("alert", "permit", "unasked", 1.0, 0)


def simulate(random, periods, reported=0.1):
    """Each period has an audit rate and a planted miss rate. Urgent cases are likelier to get a verdict."""
    outcomes, counted, unasked, misses, attacks = Counter(), {}, 0, 0, 0
    for number, (audit_rate, miss_rate) in enumerate(periods):
        for band, benign, malicious, answered in (0, 40_000, 300, 0.4), (1, 4_000, 900, 0.9):
            missed = random.binomial(malicious, miss_rate)
            misses, attacks = misses + missed, attacks + malicious
            for stratum, bad, good in (
                (audit(audit_rate, band), missed, benign),
                (held(2 * number + band), malicious - missed, benign // 10),
            ):
                outcomes[stratum.outcome] += bad + good
                queued = random.binomial([bad, good], stratum.audit_rate)
                unasked += random.binomial(bad - queued[0], reported)
                counted[stratum] = Counts(queued.sum(), *random.binomial(queued, answered))
    found = from_counts(outcomes, counted | {REPORTED: Counts(0, unasked, 0)})
    return found, misses / outcomes["permit"], misses / attacks


@pytest.mark.parametrize(
    "periods",
    [[(0.05, 0.1)], [(0.2, 0.02), (0.02, 0.15)], [(0.02, 0.02), (0.2, 0.15)], [(0.02, 0.01)]],
    ids=["steady", "worse while audits are few", "worse while audits are many", "seldom any miss"],
)
def test_a_planted_miss_rate_is_recovered_and_covered(periods):
    random = np.random.default_rng(0)
    runs = [simulate(random, periods) for _ in range(400)]
    for name, truths in (
        ("malicious_permits", [run[1] for run in runs]),
        ("miss_rate", [run[2] for run in runs]),
    ):
        value, low, high = np.array([getattr(run[0], name) for run in runs]).T
        assert value.mean() == pytest.approx(np.mean(truths), rel=0.15)
        assert np.mean((low <= truths) & (truths <= high)) >= 0.95


@pytest.mark.parametrize("count", [0, 3, 50])
def test_equal_weights_give_the_exact_binomial_interval(count):
    exact = Rate(count, 50)
    found = share_interval(Total.of([(20, count)]), Total.of([(20, 50 - count)]))
    assert found == pytest.approx((exact.lower_bound(0.975), exact.upper_bound(0.975)))


def test_a_clean_sample_does_not_vouch_for_a_thinly_audited_period():
    counted = {audit(1.0): Counts(5000, 0, 5000), audit(0.001): Counts(5, 0, 5), held(): Counts(100, 100, 0)}
    found = from_counts(Counter(permit=10_000, review=100), counted)
    assert found.malicious_permits.value == found.miss_rate.value == 0
    assert found.malicious_permits.high > 0.25
    assert found.miss_rate.high > 0.9


def test_reported_misses_are_a_floor_and_never_an_addition():
    outcomes = Counter(permit=1000, review=80)
    counted = {audit(0.1): Counts(100, 2, 98), held(): Counts(80, 80, 0)}
    assert from_counts(outcomes, counted | {REPORTED: Counts(0, 5, 0)}).miss_rate.value == pytest.approx(0.2)
    floored = from_counts(outcomes, counted | {REPORTED: Counts(0, 78, 0)}).miss_rate
    assert floored.value == floored.low == pytest.approx(0.5)


def test_too_little_is_unmeasured_and_says_why():
    assert from_counts(Counter(), {})[:2] == (
        None,
        NotEstimable("0 audits have a verdict"),
    )
    found = from_counts(
        Counter(permit=1000, review=9), {audit(0.1): Counts(100, 0, 90), held(): Counts(9, 9, 0)}
    )
    assert found.malicious_permits.value == 0
    assert found.miss_rate == NotEstimable("9 attacks are confirmed, and 10 are needed")
