import pytest

from demur import Gate
from tests.gate.test_pipeline import Tickets
from tests.support.records import wazuh

ROUTINE = 'permit (principal, action == Action::"proceed", resource) when { resource.rule == "31101" };'
FOUR_HOURS = """
forbid (principal, action == Action::"unattended", resource)
when { resource.minutes_since_hold has high && resource.minutes_since_hold.high < 240 };
"""
SERIOUS = {"id": "40111", "level": 13}


@pytest.fixture
def policy(tmp_path):
    path = tmp_path / "policy.cedar"
    path.write_text(ROUTINE + FOUR_HOURS)
    return path


def alert(clock, host="web-01", **changes):
    return wazuh(
        id=f"{host} {clock}", timestamp=f"2026-11-17T{clock}:00Z", agent={"name": host}, data={}, **changes
    )


def statuses(records, **settings):
    with Gate(**settings) as gate:
        return [each.to_dict()["status"] for each in gate.assess_many(records)]


def test_a_serious_hold_withholds_permits_on_its_host_for_the_window(policy, demur):
    assert statuses([alert("08:00", rule=SERIOUS)], policy=policy) == ["undecided"]
    later = [alert("11:59"), alert("12:00"), alert("09:00", host="db-01")]
    assert statuses(later, policy=policy) == ["withheld", "permitted_by_rule", "permitted_by_rule"]
    assert demur("ledger", "replay").code == 0
    assert "0 would change" in demur("ledger", "replay", "--policy", policy).out


def test_a_hold_later_in_the_same_batch_counts_and_a_minor_one_does_not(policy):
    minor = alert("09:00", host="db-01", rule={"id": "1", "level": 8})
    records = [alert("09:00"), alert("09:01", host="db-01"), minor, alert("08:00", rule=SERIOUS)]
    assert statuses(records, policy=policy)[:2] == ["withheld", "permitted_by_rule"]


def test_it_is_off_unless_the_policy_asks(policy):
    policy.write_text(ROUTINE)
    assert statuses([alert("08:00", rule=SERIOUS), alert("09:00")], policy=policy)[1] == "permitted_by_rule"


def test_an_alerts_own_earlier_hold_does_not_withhold_its_approval(policy):
    assert statuses([wazuh(rule=SERIOUS)], policy=policy) == ["undecided"]
    assert statuses([wazuh(rule=SERIOUS)], policy=policy, lookups=[Tickets()]) == ["approved"]


def test_shadow_mode_permits_nothing_and_spends_nothing():
    once = [Tickets(single_use=True)]
    with Gate(lookups=once, shadow=True) as gate:
        result = gate.assess(wazuh(id="1")).to_dict()
    assert (result["outcome"], result["status"], result["policy"]["auto_close"]) == (
        "review",
        "shadowed",
        False,
    )
    assert statuses([wazuh(id="2")], lookups=once) == ["approved"]
