import json

import numpy as np
import pytest

from demur.server.report import document
from demur.server.report.drift import Day, change_in

WEEK = [Day(count, 1) for count in (100, 120, 90, 110, 95, 8, 5)]


@pytest.mark.parametrize(
    ("recent", "what"),
    [
        (WEEK, None),
        ([*WEEK[:6], Day(50_000, 9000)], None),
        ([Day(300, 1)] * 7, "up"),
        ([Day(20, 0)] * 7, "down"),
        ([Day(0, 0)] * 7, "silent"),
        ([Day(60, 40)] * 7, "held"),
    ],
)
def test_a_lasting_change_is_a_drift_and_one_odd_day_is_none(recent, what):
    found = change_in(WEEK, recent)
    assert (found and found.what) == what


def test_a_weekend_is_no_drift():
    assert change_in(WEEK[:5], WEEK[5:]) is None


@pytest.mark.parametrize(("earlier", "recent"), [(3, 3), (7, 7), (28, 7)])
def test_noisy_rules_that_have_not_changed_seldom_raise_an_alarm(earlier, recent):
    """Volume varies about twofold from day to day, weekends are quiet, and holds come in clumps."""
    random, alarms = np.random.default_rng(0), 0
    for _ in range(1000):
        days = np.arange(earlier + recent) + random.integers(7)
        usual = 10 ** random.uniform(0.5, 4) * np.where(days % 7 < 5, 1, random.choice([1, 0.1]))
        alerts = random.poisson(usual * random.lognormal(0, 0.7, len(days)))
        held = random.binomial(alerts, random.beta(0.5, 9.5, len(days)))
        series = list(map(Day, (alerts - held).tolist(), held.tolist()))
        alarms += change_in(series[:earlier], series[earlier:]) is not None
    assert alarms <= 10


def test_the_report_names_the_field_that_is_new(start_soc, tmp_path, words):
    past = start_soc()
    lines = [{"label": "benign", "record": past.record(day=1, id=f"9.{number}")} for number in range(30)]
    (history := tmp_path / "history.jsonl").write_text("\n".join(map(json.dumps, lines)))
    soc = start_soc(history=history, policy=None)
    for day in 2, 3:
        soc.closes(20, day=day)
    for day in 4, 5:
        soc.closes(20, day=day, location="/var/log/secure")
    page = words(document.body(soc.report()))
    assert "100.0% of its alerts are held, up from 0.0%. The field that is most often new is location" in page


def test_a_rule_that_goes_silent_is_found_and_days_with_no_alerts_are_passed_over(soc):
    for day in [*range(1, 8), *range(20, 27)]:
        soc.closes(1, day=day, rule="1")
        soc.closes(20 if day < 8 else 0, day=day, rule="2")
    found = soc.report()
    assert ([(each.rule.name, each.change.what) for each in found.drifts], found.compared) == (
        [("2", "silent")],
        (7, 7),
    )
