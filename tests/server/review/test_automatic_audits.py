from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from demur.gate.builder import build
from demur.server.review import audits, rates, tallies
from demur.server.review.replay import discrepancies
from demur.server.review.service import ReviewService
from demur.settings import load_settings
from tests.server.cases import alert
from tests.server.conftest import POLICY
from tests.support.audit_weeks import bound, chances, planted, steady, with_burst


def expected(days):
    return [sum(chance * count for chance, count in day.items()) for day in days]


@pytest.mark.parametrize(("daily", "reached"), [(30, 0.1), (1000, 0.05), (1_000_000, 0.05)])
def test_a_week_of_a_few_audits_a_day_gives_a_bound(daily, reached):
    days, random = chances(steady(daily)), np.random.default_rng(0)
    first, *later = expected(days)
    assert first < 4 * audits.DAILY
    assert all(7 <= each <= 35 for each in later)
    assert len(set().union(*days[1:])) <= 2
    assert np.median([bound(random, sum(days, Counter()), Counter()) for _ in range(50)]) < reached


def test_neither_a_backlog_nor_a_burst_floods_the_queue():
    assert max(expected(chances(steady(300), backlog=100_000))) < 2 * audits.DAILY
    assert max(expected(chances(with_burst(300, 100)))) < 6 * audits.DAILY


@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("share", [0.02, 0.15])
def test_the_bound_covers_wherever_the_misses_lie(share, hidden):
    permits, random = sum(chances(with_burst(300, 5), backlog=3000), Counter()), np.random.default_rng(0)
    attacks = planted(permits, share, thinnest_first=hidden)
    assert np.mean([bound(random, permits, attacks, 0.8) >= share for _ in range(300)]) >= 0.95


def test_permits_whose_chance_has_no_verdict_are_not_vouched_for():
    permits = Counter({0.25: 1000, 2.0**-30: 1000})
    assert 0.5 < bound(np.random.default_rng(0), permits, Counter()) < 0.52


@pytest.mark.parametrize(("verdicts", "target"), [(0, 0.1), (12, 0.1), (40, 0.05), (100, 0.02)])
def test_the_verdicts_that_a_page_asks_for_do_give_that_bound(verdicts, target):
    more, promised = rates.next_bound(1 - 0.025 ** (1 / verdicts) if verdicts else None, verdicts)
    assert promised == target
    assert 1 - 0.025 ** (1 / (verdicts + more)) <= target < 1 - 0.025 ** (1 / (verdicts + more - 2))


def test_a_backlog_is_drawn_at_one_recorded_chance_and_replays(home, tmp_path, either_database):
    (tmp_path / "policy.cedar").write_text(POLICY)
    with closing(build(load_settings(policy=tmp_path / "policy.cedar"))) as pipeline:
        pipeline.assess([pipeline.reader.case(alert(str(number), rule="100")) for number in range(1300)])
        with ReviewService(pipeline.ledger, home, audit_rate=None).reading() as connection:
            assert [draw.rate for draw in audits.DRAWS.all(connection)] == [1 / 64] * 3
            assert tallies.by_chance(tallies.totals(connection)) == {1 / 64: 1300}
            assert list(discrepancies(connection)) == []
