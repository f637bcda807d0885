import pytest

from demur.server.tokens import Role

pytestmark = pytest.mark.extra


def alert(number, rule):
    return {
        "id": f"1700000000.{number}",
        "timestamp": "2026-01-05T10:00:00.000+0000",
        "rule": {"id": rule, "level": 5, "description": "Something happened."},
        "agent": {"id": "001", "name": "web-1"},
        "manager": {"name": "wazuh"},
        "decoder": {"name": "sshd"},
        "location": "/var/log/auth.log",
        "full_log": f"event {number}",
    }


def test_the_overview_follows_verdicts_and_their_correction(either_database, start_api):
    api = start_api(audit_rate=1)
    monitor = api.client("grafana", Role.MONITOR)
    permits = [api.assess(alert(number, "100")) for number in range(33)]
    holds = [api.assess(alert(number, "200")) for number in range(100, 118)]
    assert "0 audits have a verdict" in monitor.get("/v1/overview").json()["miss_rate"]["unmeasured"]

    for each in permits[:30]:
        api.decide(each, "benign")
    api.decide(permits[30], "dismissed")
    api.decide(permits[0], "malicious", replace=True)
    for each in holds[:9]:
        api.decide(each, "malicious")

    found = monitor.get("/v1/overview", params={"kind": "alert", "since": "2020-01-01"}).json()
    assert found["work_saved"] == 0
    assert found["malicious_permits"]["value"] == pytest.approx(1 / 30)
    assert found["miss_rate"]["value"] == pytest.approx(1.1 / (1.1 + 18))
    assert found["observed"] == {
        "decided": 51,
        "permitted": 33,
        "released": 0,
        "covered": 0,
        "recalled": 0,
        "audits": 33,
        "audits_judged": 30,
        "audit_misses": 1,
        "reported_misses": 0,
        "held": 18,
        "held_judged": 9,
        "caught": 9,
    }
    for narrowed in {"kind": "action"}, {"since": "9999-01-01"}:
        assert not any(monitor.get("/v1/overview", params=narrowed).json()["observed"].values())
    assert api.submitter.get("/v1/overview").status_code == 403


def test_a_miss_that_no_audit_drew_is_no_part_of_the_sample(api):
    api.decide(api.assess(alert(1, "100")), "malicious")
    found = api.reviewer.get("/v1/overview").json()
    assert found["work_saved"] == 1
    assert (found["observed"]["reported_misses"], found["observed"]["audits_judged"]) == (1, 0)
