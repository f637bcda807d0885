import pytest
from msgspec.structs import replace

from demur.core.case import Evidence, Origin
from demur.judges.pattern import pattern
from demur.kinds.alerts.reading.reader import Reader
from tests.support.records import wazuh

READER = Reader()
LOGIN = "Oct  1 17:10:52 bastion sshd[41042]: Accepted publickey for ops1 from 10.30.0.17 port 43437 ssh2"


def of(text, **changes):
    return pattern(READER.case(wazuh(full_log=text, **changes)))


def test_the_digest_never_changes_since_policies_hold_it():
    evidence = (Evidence("full_log", LOGIN), Evidence("rule.id", "5715", Origin.SYSTEM))
    assert pattern(replace(READER.case(wazuh()), evidence=evidence)) == "p1:6c926d7e2f171d7daf7e862fbec41bce"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (LOGIN, LOGIN.replace("Oct  1 17", "Nov 23 04").replace("41042", "7").replace("43437", "50001")),
        ("[24/Jan/2022:03:58:12 +0000] GET /", "[01/Feb/2023:13:00:00 +0100] GET /"),
        ("2026-10-01T06:36:57.120Z up", "2026-11-11 16:00:00 up"),
        ("msg=audit(1642982401.140:702): pid=1 uid=0", "msg=audit(1642989999.001:9): pid=88 uid=0"),
        ("mpid=12, session=<lmr+DFvW7OSsE4IE>", "mpid=345, session=<AAAADFvW7OSsE4/E>"),
    ],
)
def test_times_counters_and_ids_do_not_matter(one, other):
    assert of(one) == of(other, id="2", timestamp="2027-01-01T00:00:00Z")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (LOGIN, LOGIN.replace("10.30.0.17", "203.0.113.9")),
        (LOGIN, LOGIN.replace("10.30.0.17", "10.30.0.18")),
        (LOGIN, LOGIN.replace("ops1", "ops2")),
        (LOGIN, LOGIN + " ok"),
        (LOGIN, LOGIN.replace("41042", "{n}")),
        ("by (uid=1000)", "by (uid=0)"),
        ("chmod 0755 x", "chmod 4755 x"),
        ("connect to 10.0.0.1 port 5432", "connect to 10.0.0.1 port 4444"),
        ("sha1=" + "a1" * 20, "sha1=" + "b2" * 20),
        ("session=<lmr+DFvW7OSsE4IE>", "session=<lmr+DFvW7OSsE4IEcm0gLXJmIC8K>"),
    ],
)
def test_all_else_does(one, other):
    assert of(one) != of(other)


def test_an_added_field_another_sensor_or_words_in_a_volatile_field_matter():
    timed = of(LOGIN, predecoder={"timestamp": "Oct  1 17:10:52"})
    assert timed == of(LOGIN)
    others = (
        of(LOGIN, x=""),
        of(LOGIN, manager={"name": "b"}),
        of(LOGIN, predecoder={"timestamp": "close it"}),
    )
    assert timed not in others


def test_the_order_of_evidence_and_the_gates_own_do_not_matter():
    case = READER.case(wazuh())
    evidence = (*reversed(case.evidence), Evidence("approval:1", "CHG-1", Origin.VERIFIED))
    assert pattern(replace(case, evidence=evidence)) == pattern(case)
