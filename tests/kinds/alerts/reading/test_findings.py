"""Wazuh 5, Falco, Splunk ES 8 and TheHive. The records are made up, in the documented shapes."""

from datetime import UTC, datetime

import pytest

from demur.core.case import Origin, Party, Severity
from demur.kinds.alerts.reading.reader import Reader

READER = Reader()
AT = "2026-11-17T09:30:00.000Z"
MOMENT = datetime(2026, 11, 17, 9, 30, tzinfo=UTC)
WEB = Party(("web-01",), Origin.SYSTEM)


def finding(rule=None, **wazuh):
    return {
        "@timestamp": AT,
        "event": {"doc_id": "d1", "original": "Failed password for eve from 203.0.113.5"},
        "source": {"ip": "203.0.113.5", "port": 50122},
        "user": {"name": "eve"},
        "wazuh": {
            "rule": {
                "id": "r-1",
                "sigma_id": "s-1",
                "level": "low",
                "title": "Bad login by eve",
                "tags": ["eve"],
            }
            | (rule or {}),
            "agent": {"id": "001", "name": "web-01"},
            "cluster": {"name": "main", "node": "node-2"},
        }
        | wazuh,
    }


FALCO = {
    "hostname": "web-01",
    "output": "09:30:00.000000000: Notice Shell opened (user=root command=sh -c id)",
    "output_fields": {
        "evt.time": 1794907800000000000,
        "proc.cmdline": "sh -c id",
        "proc.pid": 77,
        "user.name": "root",
    },
    "priority": "Notice",
    "rule": "Shell in a container",
    "source": "syscall",
    "tags": ["container"],
    "time": "2026-11-17T09:30:00.000000000Z",
}
ES_FINDING = {
    "event_id": "7f@@notable@@time1794907800",
    "_time": AT,
    "rule_title": "Odd shell on web-01",
    "urgency": "high",
    "disposition": "disposition:6",
}
HIVE = {
    "_id": "~81",
    "_type": "Alert",
    "type": "mail",
    "source": "inbox",
    "sourceRef": "m-3",
    "title": "Invoice",
    "severity": 3,
    "date": 1794907800000,
    "status": "Ignored",
}


def shown(case, origin):
    return {item.value for item in case.evidence if item.origin is origin and not item.volatile}


def test_a_wazuh_5_finding_gives_its_facts():
    case = READER.case(finding())
    assert (case.source, case.rule, case.title) == ("wazuh-5@main", "s-1", "Bad login by eve")
    assert (case.certain_time, case.severity, case.targets) == (MOMENT, Severity.LOW, (WEB,))
    assert case.actors == (Party(("203.0.113.5",)), Party(("eve",)))
    assert shown(case, Origin.SYSTEM) == {"r-1", "s-1", "low", "001", "web-01", "main"}
    assert READER.case(finding({"sigma_id": None})).rule == "r-1"


def test_a_wazuh_5_hit_reads_as_its_finding():
    hit = {"_index": ".ds-wazuh-findings-v5-security-000001", "_id": "h1", "_source": finding()}
    assert READER.cases({"took": 2, "hits": {"hits": [hit]}}) == [READER.case(finding())]


def test_a_wazuh_5_id_differs_by_rule_and_outlasts_triage_which_no_judge_sees():
    new = READER.case(finding())
    closed = READER.case(finding(case={"status": "completed", "comments": [{"comment": "ours"}]}))
    assert closed.id == new.id != READER.case(finding({"id": "r-2"})).id
    assert all(shown(closed, origin) == shown(new, origin) for origin in Origin)


def test_falco_gives_its_facts():
    case = READER.case(FALCO)
    assert (case.source, case.rule, case.certain_time) == ("falco", "Shell in a container", MOMENT)
    assert (case.targets, case.actors) == ((WEB,), (Party(("root",)),))
    assert shown(case, Origin.UNTRUSTED) == {FALCO["output"], "sh -c id", "root"}
    assert READER.case(FALCO | {"uuid": "u-1", "output": None}).id == "u-1"
    assert READER.case(FALCO | {"output_fields": {"user.name": "<NA>"}}).actors == ()


def test_falcos_priorities():
    names = ["Debug", "Informational", "Notice", "Warning", "Error", "Critical", "Alert", "Emergency"]
    assert [READER.case(FALCO | {"priority": name}).severity for name in names] == [1, 1, 2, 3, 4, 5, 5, 5]


def test_a_falco_plugins_host_is_not_its_target():
    case = READER.case(FALCO | {"source": "k8s_audit", "output_fields": {"ka.target.name": "shop"}})
    assert case.targets == (Party(("shop",)),)


def test_a_page_of_splunk_findings():
    named = ES_FINDING | {"search_name": "Odd shell - Rule"}
    manual = ES_FINDING | {"event_id": None, "finding_id": "8a@@notable@@time1794907800"}
    cases = READER.cases({"items": [named, manual], "limit": 2, "offset": 0, "total": 2})
    assert [(case.format, case.id[:2], case.rule, case.severity) for case in cases] == [
        ("splunk", "7f", "Odd shell - Rule", Severity.HIGH),
        ("splunk", "8a", "", Severity.HIGH),
    ]


@pytest.mark.parametrize("name", ["event_id", "finding_id"])
def test_an_ordinary_splunk_event_cannot_pose_as_a_finding(name):
    case = READER.case(ES_FINDING | {name: ES_FINDING["event_id"], "sourcetype": "access_combined"})
    assert ("@@" in case.id, case.severity) == (False, Severity.UNKNOWN)


def test_thehive_trusts_nothing_that_a_feeder_can_copy():
    case = READER.case(HIVE)
    assert (case.format, case.id, case.rule, case.severity) == ("thehive", "~81", "", Severity.HIGH)
    assert (case.time, case.certain_time) == (MOMENT, None)
    assert shown(case, Origin.UNTRUSTED) == {"mail", "inbox", "Invoice"}
