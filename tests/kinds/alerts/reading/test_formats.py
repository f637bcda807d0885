import json
from datetime import UTC, datetime

import pytest

from demur.core.case import Origin, Party, Severity
from demur.core.errors import InputError
from demur.files.reading.documents import Row
from demur.kinds.alerts.reading.reader import Reader
from demur.kinds.alerts.reading.trust_map import load_maps

READER = Reader()
AT = "2026-11-17T09:30:00Z"
MOMENT = datetime(2026, 11, 17, 9, 30, tzinfo=UTC)

SENTINEL = {
    "SystemAlertId": "a1",
    "StartTime": AT,
    "AlertName": "Sign-in by eve",
    "AlertSeverity": "High",
    "AlertType": "workspace_rule-7",
    "ProviderName": "ASI Scheduled Alerts",
    "Status": "Resolved",
    "Entities": json.dumps([{"Type": "host", "HostName": name} for name in ("web-01", "db-01")]),
    "CompromisedEntity": "WEB-01",
}
GRAPH = {
    "id": "a1",
    "incidentId": "7",
    "serviceSource": "microsoftDefenderForEndpoint",
    "detectorId": "d-1",
    "createdDateTime": AT,
    "severity": "high",
    "classification": "falsePositive",
    "comments": [{"comment": "a test"}],
    "evidence": [{"@odata.type": "#microsoft.graph.security.deviceEvidence", "deviceDnsName": "web-01"}],
}
ELASTIC = {
    "@timestamp": AT,
    "kibana.alert.uuid": "a1",
    "kibana.alert.rule.rule_id": "r-1",
    "kibana.alert.rule.name": "Odd shell",
    "kibana.alert.severity": "high",
    "kibana.alert.workflow_tags": ["False Positive"],
    "host": {"name": "web-01"},
    "agent.type": "endpoint",
}
GUARDDUTY = {
    "id": "a1",
    "type": "Recon:EC2/Portscan",
    "severity": 8.9,
    "createdAt": AT,
    "service": {"serviceName": "guardduty", "userFeedback": "USEFUL"},
    "resource": {"instanceDetails": {"instanceId": "web-01"}},
}
OCSF = {
    "class_uid": 2004,
    "time": int(MOMENT.timestamp() * 1000),
    "severity_id": 4,
    "verdict": "False Positive",
    "finding_info": {"uid": "a1", "title": "Shell on web-01", "analytic": {"uid": "r-1"}},
    "device": {"hostname": "web-01"},
}
NOTABLE = {
    "_time": AT,
    "index": "notable",
    "event_id": "a1",
    "search_name": "Access - Odd shell - Rule",
    "urgency": "high",
    "dest": ["web-01", "db-01"],
    "disposition_label": "Benign Positive",
}
ASFF = {
    "Id": "a1",
    "ProductArn": "arn:aws:securityhub:eu-west-1::product/aws/guardduty",
    "GeneratorId": "detector",
    "Types": ["TTPs/Recon"],
    "CreatedAt": AT,
    "Severity": {"Normalized": 70},
    "Resources": [{"Id": "web-01"}],
    "Note": {"Text": "ours"},
}
DEFENDER = {
    "alertId": "a1",
    "serviceSource": "MDE",
    "detectorId": "d-1",
    "firstActivity": AT,
    "severity": "High",
    "determination": "SecurityTesting",
    "devices": [{"deviceDnsName": "web-01"}],
}


def system(case):
    return {item.id: item.value for item in case.evidence if item.origin is Origin.SYSTEM}


def codes(case):
    return [finding.code for finding in case.findings]


def capitalised(node):
    if not isinstance(node, dict):
        return node
    return {key[0].upper() + key[1:]: capitalised(value) for key, value in node.items()}


@pytest.mark.parametrize(
    ("record", "name", "rule", "triage"),
    [
        (SENTINEL, "sentinel-alert", "workspace_rule-7", "Status"),
        (GRAPH, "graph-alert", "microsoftDefenderForEndpoint/d-1", "comments[0].comment"),
        (DEFENDER, "defender-alert", "MDE/d-1", "determination"),
        (ELASTIC, "elastic", "r-1", "kibana.alert.workflow_tags"),
        (GUARDDUTY, "guardduty", "Recon:EC2/Portscan", "service.userFeedback"),
        (capitalised(GUARDDUTY), "guardduty", "Recon:EC2/Portscan", "service.userFeedback"),
        (ASFF, "asff", "TTPs/Recon", "Note.Text"),
        (OCSF, "ocsf", "r-1", "verdict"),
        (NOTABLE, "splunk", "Access - Odd shell - Rule", "disposition_label"),
    ],
)
def test_a_format_gives_its_facts_and_hides_its_triage(record, name, rule, triage):
    case = READER.case(record)
    assert (case.format, case.id, case.rule, case.time) == (name, "a1", rule, MOMENT)
    assert (case.severity, case.targets[0].names, case.findings) == (Severity.HIGH, ("web-01",), ())
    (item,) = [item for item in case.evidence if item.id == triage]
    assert (item.origin, item.volatile) == (Origin.SYSTEM, True)


def test_an_analytics_rules_name_and_entities_are_untrusted_and_its_hosts_are_apart():
    case = READER.case(SENTINEL)
    assert "AlertName" not in system(case)
    assert case.targets == (Party(("web-01",)), Party(("db-01",)))


@pytest.mark.parametrize("spell", [str, str.upper, lambda name: name.replace("Alert", " alert_").strip()])
def test_a_row_reads_as_its_json_does(spell):
    row = Row({spell(name).replace("StartTime", "StartTime [UTC]"): cell for name, cell in SENTINEL.items()})
    assert READER.case(row) == READER.case(SENTINEL | {"Entities": json.loads(SENTINEL["Entities"])})


def test_a_portals_local_time_is_not_taken_for_utc():
    row = Row(SystemAlertId="a1") | {"TimeGenerated [Local Time]": "11/17/2026, 9:30:00.000 AM"}
    case = READER.case(Row(row))
    assert (case.time, case.certain_time) == (MOMENT, None)


def test_a_joined_row_names_its_incident():
    case = READER.case(Row(SENTINEL | {"IncidentNumber": "41.0", "AlertsCount": "3"}))
    assert (case.format, case.incident, case.incident_size) == ("sentinel-alert", "41", 3)


def test_repeated_keys_inside_a_cell_are_ambiguous():
    record = SENTINEL | {"ExtendedProperties": '{"DetectorId": "1", "DetectorId": "2"}'}
    assert codes(READER.case(record)) == ["AMBIGUOUS_RECORD"]


INCIDENT = {"id": "7", "displayName": "Odd", "incidentWebUrl": "x", "classification": "truePositive"}


def test_an_incident_gives_a_case_for_each_alert_and_hands_down_its_verdict():
    incident = INCIDENT | {"alerts": [GRAPH, GRAPH | {"id": "a2", "incidentId": "8"}]}
    cases = Reader(formats=["graph-alert"]).cases(incident)
    assert [(case.id, case.incident, case.incident_size) for case in cases] == [
        ("a1", "7", 2),
        ("a2", "7", 2),
    ]
    assert system(cases[0])["(incident).classification"] == "truePositive"
    assert all(item.volatile for item in cases[0].evidence if item.id.startswith("(incident)"))
    with pytest.raises(InputError, match="an incident of 2"):
        READER.case(incident)


@pytest.mark.parametrize(
    ("record", "size"),
    [
        (INCIDENT | {"alerts": []}, 0),
        ({"incidentId": 7, "incidentName": "Odd"}, 0),
        ({"incidentId": 7, "incidentName": None, "createdTime": AT}, 0),
        ({"name": "g", "properties": {"incidentNumber": 7, "additionalData": {"alertsCount": 2}}}, 2),
        (Row(IncidentNumber="7", AdditionalData='{"alertsCount": 2}'), 2),
    ],
)
def test_an_incident_without_alerts_cannot_close(record, size):
    case = READER.case(record)
    assert (codes(case), case.incident, case.incident_size) == (["INCIDENT_WITHOUT_ALERTS"], "7", size)


def test_elastic_reads_nested_dotted_and_listed_values_alike():
    nested = {key: value for key, value in ELASTIC.items() if key != "kibana.alert.severity"}
    fields = {key: value if isinstance(value, list) else [value] for key, value in ELASTIC.items()}
    expected = system(READER.case(ELASTIC))
    assert system(READER.case(nested | {"kibana": {"alert": {"severity": "high"}}})) == expected
    hit = {"_index": "i", "_id": "1", "fields": fields | {"host": {}, "host.name": ["web-01"]}}
    assert system(READER.case(hit)) == expected


@pytest.mark.parametrize(
    "added",
    [
        {"kibana": {"alert": {"severity": "low"}}},
        {"kibana.alert": {"severity": ["low"]}},
        {"host.name": "db-01"},
    ],
)
def test_two_spellings_of_a_system_path_are_ambiguous(added):
    case = READER.case(ELASTIC | added)
    assert (codes(case), system(case)) == (["AMBIGUOUS_RECORD"], {})


def test_a_dotted_key_in_data_forges_nothing_and_loses_nothing():
    added = {"labels": {"kibana.alert.risk_score": 1}, "kibana": {"alert.risk_score": 1}}
    case = READER.case(ELASTIC | added | {"url.path": "/a", "url": {"path": "/b"}})
    assert system(case) == system(READER.case(ELASTIC))
    assert {"/a", "/b"} <= {item.value for item in case.evidence}
    assert "metadata.event_code" not in system(READER.case(OCSF | {"metadata.event_code": "x"}))


def test_an_ordinary_splunk_event_cannot_pose_as_a_notable():
    case = READER.case(NOTABLE | {"index": "web", "sourcetype": "access_combined"})
    assert (case.rule, case.severity) == ("", Severity.UNKNOWN)
    assert system(case).keys() == {"_time", "index", "sourcetype"}


TRAIL = {
    "eventSource": "s3.amazonaws.com",
    "eventName": "GetObject",
    "eventTime": AT,
    "userAgent": "approved",
}


@pytest.mark.parametrize(
    ("page", "record"),
    [
        ({"@odata.context": "x", "value": [GRAPH]}, GRAPH),
        (
            {"tables": [{"columns": [{"name": n} for n in SENTINEL], "rows": [[*SENTINEL.values()]]}]},
            SENTINEL,
        ),
        ({"source": "aws.securityhub", "detail": {"findings": [ASFF]}}, ASFF),
        ({"Events": [{"EventId": "1", "CloudTrailEvent": json.dumps(TRAIL)}]}, TRAIL),
        ({"fields": [*NOTABLE], "rows": [[*NOTABLE.values()]]}, NOTABLE),
        ({"preview": False, "offset": 0, "result": NOTABLE}, NOTABLE),
    ],
)
def test_an_envelope_changes_nothing(page, record):
    assert READER.cases(page) == [READER.case(record)]


@pytest.mark.parametrize("added", [{"value": []}, {"preview": True, "result": {}}, {"Records": [TRAIL]}])
def test_envelope_keys_added_to_an_alert_hide_nothing(added):
    assert [system(case) for case in READER.cases(OCSF | added)] == [system(READER.case(OCSF))]


def test_the_manual_names_every_map(request):
    manual = (request.config.rootpath / "docs/reference/formats.md").read_text(encoding="utf-8")
    assert [name for name in load_maps() if f"`{name}`" not in manual] == []


def test_kibanas_table_reads_with_its_dashes_and_its_dates():
    row = {"@timestamp": "Nov 17, 2026 @ 09:30:00.000", "kibana.alert.original_time": "-", "host.name": "-"}
    case = Reader(zone=UTC).case(Row(row | {"kibana.alert.rule.rule_id": "r-1"}))
    assert (case.rule, case.certain_time, case.targets) == ("r-1", MOMENT, ())
