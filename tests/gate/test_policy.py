import pytest

from demur.core.decision import PolicyResult
from demur.core.errors import ConfigurationError
from demur.gate.policy import Policy
from demur.kinds.alerts.reading.reader import Reader
from tests.support.records import EXAMPLES, wazuh


def policy_result(policy, **changes):
    return policy.rule_on(Reader().case(wazuh(**changes)))


def test_the_default_lets_judges_close_alerts():
    assert policy_result(Policy.load()) == PolicyResult(automated_by=("judges-may-close-alerts",))


def test_rule_by_rule():
    policy = Policy.load(EXAMPLES / "policies/rule-by-rule.cedar")
    assert policy_result(policy).automated_by == ("routine-rules",)
    assert policy_result(policy, rule={"id": "5402", "level": 3}) == PolicyResult()


def test_severity_ceiling():
    policy = Policy.load(EXAMPLES / "policies/some-hosts.cedar")
    assert policy_result(policy) == PolicyResult(automated_by=("low-severity",))
    assert policy_result(policy, rule={"id": "1", "level": 7}) == PolicyResult()
    assert policy_result(policy, rule={"id": "1", "level": "odd"}) == PolicyResult()
    assert policy_result(policy, agent={"name": "db-01"}) == PolicyResult(
        manual_by=("database-needs-a-person",)
    )
    new_account = {"id": "5902", "level": 8, "groups": ["syslog", "adduser"]}
    assert policy_result(policy, rule=new_account).forbidden_by == ("never-close-new-accounts",)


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
    assert policy_result(policy) == PolicyResult(permitted_by=("policy0",))
    assert policy_result(policy, decoder={"name": "sshd"}) == PolicyResult()


def test_a_rule_that_errors_is_reported_though_cedar_skips_it():
    overflow = "resource has severity && resource.severity * 9223372036854775807 > 0"
    policy = Policy(
        f"permit (principal, action, resource); forbid (principal, action, resource) when {{ {overflow} }};"
    )
    assert "overflow" in policy_result(policy).errors[0]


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
