import re

import pytest

from demur.core.errors import ConfigurationError
from tests.store.ledger.decisions import sql


def test_nothing_is_limited_or_stored_unless_set(limited, home):
    calls = [{"tool": "pay", "arguments": {"amount": number}} for number in range(600)]
    assert {each.outcome for each in limited().gate.assess_many(calls)} == {"permit"}
    assert sql(home, "SELECT * FROM activity") == []


def test_the_limit_holds_over_any_minute_and_for_each_agent(limited):
    desk = limited("calls_per_minute = 3")
    assert desk.permits(1) == 1
    desk.wait(seconds=40)
    assert desk.permits(5) == 2
    assert desk.answer() == "RATE_LIMITED"
    assert desk.permits(5, agent="bob") == 3
    desk.wait(seconds=21)
    assert desk.permits(5) == 1
    desk.wait(seconds=40)
    assert desk.permits(5) == 2


def test_calls_in_one_batch_count_against_each_other(limited):
    assessed = limited("calls_per_minute = 2").gate.assess_many([{"tool": "note"}] * 4)
    assert [each.outcome for each in assessed] == ["permit", "permit", "review", "review"]


def test_objections_tighten_it_and_time_restores_it(limited):
    desk = limited("calls_per_minute = 6\nrecovery_minutes = 10")
    for _ in range(2):
        assert desk.permits(1, "mail", to="x@example.org") == 0
        desk.wait(minutes=4)
    permitted = []
    for _ in range(3):
        permitted.append(desk.permits(8))
        desk.wait(minutes=4)
    assert permitted == [2, 3, 6]


def test_an_approval_does_not_lift_it_and_is_kept_for_later(limited):
    desk = limited("calls_per_minute = 1")
    desk.approve(desk.assess("wipe"))
    refused = desk.assess("wipe")
    assert (refused.outcome, "RATE_LIMITED" in refused.findings) == ("review", True)
    assert not re.search(r"\d", refused.message_for_agent.replace(refused.id, ""))
    desk.wait(seconds=61)
    assert desk.answer("wipe") == "permit"


def test_a_clock_set_back_frees_nothing(limited):
    desk = limited("calls_per_minute = 2")
    desk.permits(1)
    desk.wait(hours=-1)
    assert desk.permits(3) == 1


@pytest.mark.parametrize("tool", ["note", "wipe"])
def test_a_retry_is_counted_once_and_gets_the_same_assessment(limited, tool):
    desk = limited("calls_per_minute = 4")
    first = desk.assess(tool, key="a")
    assert [desk.assess(tool, key="a") for _ in range(5)] == [first] * 5
    assert desk.permits(5) == {"note": 3, "wipe": 1}[tool]
    assert desk.assess(tool, key="a") == first


def test_a_key_does_not_excuse_another_call(limited):
    desk = limited("calls_per_minute = 1")
    assert [desk.answer(key="a", text=text) for text in "xy"] == ["permit", "RATE_LIMITED"]
    desk.wait(seconds=61)
    assert desk.answer(key="a", text="y") == "permit"


def test_an_agent_may_have_its_own_limit(limited):
    desk = limited("calls_per_minute = 1\nrisk_budget = 3\nagents.bob = { calls_per_minute = 9 }")
    assert (desk.permits(5), desk.permits(5, agent="bob")) == (1, 3)


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ("calls_per_minute = 0", "calls_per_minute"),
        ("calls_per_hour = 5", "calls_per_hour"),
        ("burst_factor = nan", "burst_factor"),
        ("sums.money = { tools = ['pay'], argument = 'amount', at_most = nan }", "at_most"),
        ("sums.money = { tools = ['pya'], argument = 'amount', at_most = 5 }", "pya"),
        ("agents.adda = { risk_budget = 1 }\n[agents.ada]", "adda"),
    ],
)
def test_a_limit_that_could_not_work_is_refused(limited, limits, cause):
    with pytest.raises(ConfigurationError, match=cause):
        limited(limits)
