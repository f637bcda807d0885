import pytest

from demur.core.errors import ConfigurationError
from demur.core.hearing import Ruling
from demur.policy import Policy
from demur.readers import Reader
from tests.records import EXAMPLES, wazuh


def ruling(policy, **changes):
    return policy.rule_on(Reader().case(wazuh(**changes)))


def test_the_default_lets_judges_close_alerts():
    assert ruling(Policy.load()) == Ruling(automated_by=("judges-may-close-alerts",))


def test_rule_by_rule():
    policy = Policy.load(EXAMPLES / "policies/rule-by-rule.cedar")
    assert ruling(policy).automated_by == ("routine-rules",)
    assert ruling(policy, rule={"id": "5402", "level": 3}) == Ruling()


def test_severity_ceiling():
    policy = Policy.load(EXAMPLES / "policies/some-hosts.cedar")
    assert ruling(policy) == Ruling(automated_by=("low-severity",))
    assert ruling(policy, rule={"id": "1", "level": 7}) == Ruling()
    assert ruling(policy, rule={"id": "1", "level": "odd"}) == Ruling()
    assert ruling(policy, agent={"name": "db-01"}) == Ruling(manual_by=("database-needs-a-person",))
    new_account = {"id": "5902", "level": 8, "groups": ["syslog", "adduser"]}
    assert ruling(policy, rule=new_account).forbidden_by == ("never-close-new-accounts",)


@pytest.mark.parametrize(
    "condition",
    [
        'resource.actors.contains("10.20.8.8")',
        'resource has actor_ip && resource.actor_ip.isInRange(ip("10.20.0.0/16"))',
        'resource.hasTag("data.srcip")',
    ],
)
def test_untrusted_values_never_meet_a_rule(condition):
    policy = Policy(f'permit (principal, action == Action::"proceed", resource) when {{ {condition} }};')
    assert ruling(policy) == Ruling(permitted_by=("policy0",))
    assert ruling(policy, decoder={"name": "sshd"}) == Ruling()


def test_a_rule_that_errors_is_reported_though_cedar_skips_it():
    overflow = "resource has severity && resource.severity * 9223372036854775807 > 0"
    policy = Policy(
        f"permit (principal, action, resource); forbid (principal, action, resource) when {{ {overflow} }};"
    )
    assert "overflow" in ruling(policy).errors[0]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("permit (principal, action", "not valid Cedar"),
        (
            '@id("typo") forbid (principal, action, resource) when { resource.rul == "1" };',
            "rule typo: .*rul",
        ),
        ("permit (principal, action, resource) when { resource.severity < 3 };", "optional attribute"),
        ('permit (principal, action == Action::"close", resource);', "close"),
        ("forbid (principal == ?principal, action, resource);", "would never apply"),
        ("forbid (principal, action, resource) when { resource.hasTag(resource.rule) };", "in quotes"),
    ],
)
def test_a_faulty_policy_is_refused_on_load(text, problem):
    with pytest.raises(ConfigurationError, match=problem):
        Policy(text)
