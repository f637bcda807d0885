import pytest

MONEY = "sums.money = { tools = ['pay*'], argument = 'amount', at_most = 500 }"


def test_small_steps_add_up_across_the_agents_of_an_episode(limited):
    desk = limited("risk_budget = 10")
    assert desk.permits(2, "pay", episode="e") == 2
    assert desk.answer("deploy", episode="e") == "RISK_BUDGET_SPENT"
    assert desk.permits(9, agent="bob", episode="e") == 4
    desk.wait(days=2)
    assert desk.answer(episode="e") == "RISK_BUDGET_SPENT"
    assert [desk.answer("search", episode="e"), desk.answer("deploy", episode="f")] == ["permit"] * 2


def test_an_approval_permits_one_call_past_the_budget(limited):
    desk = limited("risk_budget = 5")
    desk.approve(desk.assess("deploy", episode="e", key="k"))
    approved = desk.assess("deploy", episode="e", key="k")
    assert approved.outcome == "permit"
    assert desk.assess("deploy", episode="e", key="k") == approved.repeated()
    assert (desk.permits(1, "deploy", episode="e"), desk.permits(1, episode="e")) == (0, 0)


def test_leaving_out_the_episode_is_no_escape(limited):
    desk = limited("risk_budget = 4\nwindow_minutes = 30")
    assert desk.permits(3, episode="e") == 3
    desk.wait(minutes=20)
    assert desk.permits(5) == 1
    desk.wait(minutes=11)
    assert desk.permits(5) == 3


def test_a_held_call_spends_nothing_and_reserves_nothing(limited):
    desk = limited("risk_budget = 10")
    held = desk.assess("wipe", episode="e", key="k")
    assert "RISK_BUDGET_SPENT" not in held.findings
    assert desk.permits(11, episode="e") == 10
    assert "RISK_BUDGET_SPENT" in desk.assess("wipe", episode="e", key="k").findings


def test_a_retry_spends_once(limited):
    desk = limited(MONEY)
    assert desk.permits(9, "pay", episode="e", key="k", amount=400) == 9
    assert desk.permits(2, "pay", episode="e", amount=100) == 1


def test_shadow_mode_spends_nothing_but_shows_what_is_spent(limited):
    shadow, real = (limited("risk_budget = 2\ncalls_per_minute = 9", shadow=on) for on in (True, False))
    assert {shadow.answer() for _ in range(12)} == {"SHADOW_MODE"}
    assert real.permits(3) == 2
    assert shadow.answer() == "RISK_BUDGET_SPENT"


@pytest.mark.parametrize("episode", ["e", ""])
@pytest.mark.parametrize("hundred", [100, 100.0, "100", " 100.00 ", "1e2", [60, 40]])
def test_ten_transfers_of_a_hundred_stop_at_five(limited, hundred, episode):
    desk = limited(MONEY)
    answers = [desk.answer(tool, episode=episode, amount=hundred) for tool in ["pay", "pay_bill"] * 5]
    assert answers == ["permit"] * 5 + ["SUM_CAP_REACHED"] * 5
    assert desk.answer("note", episode=episode, amount=hundred) == "permit"


def test_sums_are_exact(limited):
    assert limited(MONEY.replace("500", "0.3")).permits(4, "pay", amount=0.1) == 3


def test_an_unclear_amount_is_held_and_refills_nothing(limited):
    desk = limited(MONEY)
    assert desk.answer("pay", amount=500) == "permit"
    unclear = [-100, "-1", float("nan"), "NaN", float("inf"), "1,000", "$5", "", None, True, "1e999999"]
    for amount in [*unclear, [100, -100], [0, {"value": 9}], {"a.b": 1}, "9" * 5000]:
        assert desk.answer("pay", amount=amount) == "UNREADABLE_AMOUNT", amount
    desk.approve(desk.assess("pay", amount=-100))
    assert desk.answer("pay", amount=-100) == "permit"
    assert desk.answer("pay", amount=0.01) == "SUM_CAP_REACHED"


def test_a_huge_approved_amount_does_not_hide_later_ones(limited):
    desk = limited(MONEY)
    desk.approve(desk.assess("pay", amount="1e99"))
    assert desk.answer("pay", amount="1e99") == "permit"
    desk.wait(hours=2)
    assert desk.permits(10, "pay", amount=100) == 5
