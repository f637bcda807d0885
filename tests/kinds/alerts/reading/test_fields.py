"""What demur takes from a record: its times, parties, severity and verdict. The records are made up."""

import copy
import gzip
import json

import pytest

from demur.kinds.alerts.history.reader import LeftOut, read_history
from demur.kinds.alerts.reading.reader import Reader
from tests.support.records import eve, json_lines, wazuh

SCANNER, STRANGER = "10.20.8.8", "203.0.113.66"
EARLY, INSIDE, LATER, LATE = (
    "2026-10-17T09:10:00Z",
    "2026-11-17T09:10:00Z",
    "2026-11-17T09:20:00Z",
    "2026-12-20T03:00:00Z",
)


@pytest.fixture
def saved(tmp_path):
    def saved(*records, name="records"):
        text = "".join(f"{each}\n" if isinstance(each, str) else json_lines(each) for each in records)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return saved


@pytest.fixture
def read(demur, saved):
    return lambda record: demur("read", saved(record), "--json").json[0]


@pytest.fixture
def approved(demur, saved, read):
    """Whether each record is covered by an hour's ticket for the scanner, or else for the first one's rule."""

    demur("keys", "new", "Operations")

    def approved(*records, by_rule=False):
        start, end = "2026-11-17T09:00:00Z", "2026-11-17T10:00:00Z"
        options = []
        if by_rule:
            given = demur("approve", "--rule", read(records[0])["rule"], "--from", start, "--until", end)
            assert given.code == 0, given.err
        else:
            row = f'PT-1,approved,{SCANNER},"web-01,10.20.0.11,1111",{start},{end}'
            options = [
                "--approvals",
                saved("ticket,status,source,targets,start,end", row, name="register.csv"),
            ]
        run = demur("assess", saved(*records), *options, "--json")
        assert run.code == 0, run.err
        return [each["status"] == "approved" for each in run.json]

    return approved


def with_value(record, path, value):
    if isinstance(record, str):
        return f"{record} {path}={value}"
    node = record = copy.deepcopy(record)
    *parents, last = path.split("/")
    for key in parents:
        node = node.setdefault(key, {})
    node[last] = value
    return record


def guardduty(**action):
    connection = {"networkConnectionAction": {"remoteIpDetails": {"ipAddressV4": SCANNER}}}
    service = {"serviceName": "guardduty", "eventFirstSeen": INSIDE, "action": action or connection}
    return {"id": "f1", "type": "Recon:EC2/Portscan", "accountId": "1111", "severity": 5, "service": service}


def graph(*addresses, **changes):
    device = {"@odata.type": "#microsoft.graph.security.deviceEvidence", "deviceDnsName": "web-01"}
    evidence = [
        {"@odata.type": "#microsoft.graph.security.ipEvidence", "ipAddress": address, "roles": roles}
        for address, *roles in addresses
    ]
    return {
        "id": "a",
        "serviceSource": "microsoftDefenderForEndpoint",
        "detectorId": "d",
        "createdDateTime": INSIDE,
        "evidence": [device | {"mdeDeviceId": "1111"}, *evidence],
    } | changes


def defender(*evidence, **changes):
    return {
        "id": "a",
        "alertCreationTime": INSIDE,
        "detectionSource": "WindowsDefenderAtp",
        "detectorId": "d",
        "computerDnsName": "web-01",
        "evidence": [{"entityType": "Ip", "ipAddress": SCANNER}, *evidence],
    } | changes


def sentinel(*entities, **properties):
    return {
        "SystemAlertId": "a",
        "StartTime": INSIDE,
        "AlertType": "WindowsDefenderAtp",
        "ProviderName": "MDATP",
        "ExtendedProperties": json.dumps({"DetectorId": "d"} | properties),
        "Entities": [{"Type": "ip", "Address": SCANNER}, {"Type": "host", "HostName": "web-01"}, *entities],
    }


def elastic(**alert):
    record = {"@timestamp": INSIDE, "kibana.alert.rule.rule_id": "r", "kibana.alert.uuid": "a"}
    return record | {f"kibana.alert.{name.replace('__', '.')}": value for name, value in alert.items()}


def playbooks(name="a", **properties):
    properties = {"systemAlertId": name, "alertType": "r", "startTimeUtc": INSIDE} | properties
    return {"kind": "SecurityAlert", "properties": properties}


ASFF = {"Id": "a", "ProductArn": "arn:aws:securityhub", "GeneratorId": "g", "FirstObservedAt": INSIDE}
OCSF = {"class_uid": 2004, "time": INSIDE, "finding_info": {"uid": "a", "analytic": {"uid": "r"}}}
NOTABLE = {"_time": INSIDE, "index": "notable", "event_id": "a", "search_name": "r"}
CEF = f"CEF:0|Acme|Wall|1|100|Scan|5|start={INSIDE} src={SCANNER}"
TRAIL = {
    "eventSource": "s3.amazonaws.com",
    "eventName": "GetObject",
    "eventTime": INSIDE,
    "sourceIPAddress": SCANNER,
    "recipientAccountId": "1111",
}


@pytest.mark.parametrize(
    ("record", "path", "outside"),
    [
        (guardduty(), "service/eventLastSeen", LATE),
        (ASFF, "LastObservedAt", LATE),
        (graph(), "lastActivityDateTime", LATE),
        (defender(), "lastEventTime", LATE),
        (defender(), "lastActivity", LATE),
        (sentinel(), "EndTime", LATE),
        (playbooks(), "properties/endTimeUtc", LATE),
        (OCSF, "end_time", LATE),
        (OCSF, "start_time", EARLY),
        (OCSF, "finding_info/last_seen_time_dt", LATE),
        (CEF, "end", LATE),
        (elastic(), "kibana.alert.suppression.end", LATE),
        (elastic(), "kibana.alert.threshold_result.from", EARLY),
        (NOTABLE, "orig_time", EARLY),
        (NOTABLE, "lastTime", LATE),
    ],
)
def test_every_event_of_an_alert_must_lie_in_the_window(approved, record, path, outside):
    records = [with_value(record, path, time) for time in (LATER, outside, "soon")]
    assert approved(*records, by_rule=True) == [True, False, False]


def test_a_stamp_from_a_parsed_log_counts_only_near_its_detection(approved):
    late = elastic(original_time=INSIDE) | {"@timestamp": LATE}
    records = [late | {"@timestamp": LATER}, late, late | {"agent.type": "endpoint"}]
    assert approved(*records, by_rule=True) == [True, False, True]
    component = {"AnalysisComponentType": "t", "AnalysisComponentName": "r"}
    logs = [([INSIDE], LATER), ([INSIDE], LATE), ([INSIDE, LATE], LATER)]
    records = [
        {"AnalysisComponent": component, "LogData": {"Timestamps": stamps, "DetectionTimestamp": seen}}
        for stamps, seen in logs
    ]
    assert approved(*records, by_rule=True) == [True, False, False]


NATIVE = {
    "demur_case": 1,
    "id": "1",
    "rule": "new-login",
    "time": INSIDE,
    "severity": "low",
    "evidence": [{"id": "account", "value": "ops1", "origin": "system"}],
}
OTHER_HEADS = [
    {"id": "2"},
    {"rule": "mass-download"},
    {"time": LATE},
    {"severity": "critical"},
    {"sensor": "other"},
    {"title": "Other"},
    {"actor": ["account"]},
    {"target": ["account"]},
]


@pytest.mark.parametrize(
    ("record", "others"),
    [
        (NATIVE, [NATIVE | each for each in OTHER_HEADS]),
        (guardduty(), [with_value(guardduty(), "service/eventLastSeen", LATE), guardduty() | {"id": "f2"}]),
        (wazuh(), [wazuh(id="2"), wazuh(timestamp=LATE), wazuh(manager={"name": "other"})]),
        ({"rule": "a", "at": INSIDE}, [{"rule": "b", "at": INSIDE}, {"rule": "a", "at": LATE}]),
    ],
    ids=["native", "grown", "mapped", "unknown"],
)
def test_an_exact_approval_covers_no_other_alert(demur, saved, record, others):
    demur("keys", "new", "Operations")
    (held,) = demur("assess", saved(record), "--json").json
    assert demur("approve", "--case", held["assessment_id"], "--expires", "1h").code == 0
    again = demur("assess", saved(*others, record), "--json").json
    assert [each["outcome"] for each in again] == ["review"] * len(others) + ["permit"]
    assert "; 0 differed" in demur("ledger", "replay").out


@pytest.mark.parametrize("kind", ["change", "action"])
def test_a_callers_own_change_or_action_is_named_by_all_that_it_says(kind):
    scanned = {"evidence": [*NATIVE["evidence"], {"id": "scan.new[0]", "value": "sql-injection"}]}
    digests = {Reader().case(NATIVE | each | {"kind": kind}).digest for each in [{}, scanned, *OTHER_HEADS]}
    assert len(digests) == len(OTHER_HEADS) + 2


def suricata(**flow):
    return eve(timestamp=INSIDE, src_ip=SCANNER, flow={"src_ip": SCANNER, "dest_ip": "10.20.0.11"} | flow)


def through_wazuh(data, location="/var/log/suricata/eve.json"):
    return wazuh(rule={"id": "86601", "level": 3}, decoder={"name": "json"}, location=location, data=data)


def windows(channel):
    win = {"system": {"channel": channel}, "eventdata": {"ipAddress": SCANNER}}
    return wazuh(decoder={"name": "windows_eventchannel"}, data={"win": win})


def api_call(affiliated):
    call = {"remoteIpDetails": {"ipAddressV4": SCANNER}, "remoteAccountDetails": {"affiliated": affiliated}}
    return guardduty(awsApiCallAction=call)


@pytest.mark.parametrize(
    ("sound", "forged"),
    [
        (wazuh(), [wazuh(decoder={"name": "apache-errorlog"})]),
        (windows("Security"), [windows("Application")]),
        (
            through_wazuh(suricata(), "/data/eve-2026-11-17.json"),
            [
                through_wazuh(suricata(src_ip=STRANGER)),
                through_wazuh(suricata(), "/var/log/shop/events.json"),
                through_wazuh(suricata(), "/home/developer.json"),
                through_wazuh(suricata(), "/srv/suricata-shop/app.json"),
            ],
        ),
        (suricata(src_ip="10.20.0.11", dest_ip=SCANNER), [suricata(src_ip=STRANGER)]),
        (
            graph((SCANNER, "suspicious", "attacker"), (STRANGER, "contextual")),
            [
                graph((SCANNER, "source"), detectionSource="customDetection"),
                graph((SCANNER, "contextual")),
                graph((SCANNER, "destination")),
                graph((SCANNER,)),
                graph((SCANNER, "source"), (STRANGER,)),
                graph((SCANNER, "source"), (STRANGER, "destination")),
            ],
        ),
        (defender(), [defender(detectionSource="CustomDetection"), defender({"entityType": "Process"})]),
        (
            sentinel(),
            [
                sentinel(DetectionSource="CustomDetection"),
                sentinel(**{"Analytic Rule Ids": '["r"]'}),
                sentinel({"Type": "process"}),
            ],
        ),
        (
            TRAIL | {"vpcEndpointId": "vpce-1", "vpcEndpointAccountId": "1111"},
            [
                TRAIL | {"vpcEndpointId": "vpce-2", "vpcEndpointAccountId": "6666"},
                TRAIL | {"vpcEndpointId": "3"},
            ],
        ),
        (
            api_call(True),
            [
                api_call(False),
                with_value(
                    guardduty(), "service/action/networkConnectionAction/connectionDirection", "OUTBOUND"
                ),
            ],
        ),
    ],
    ids=["apache", "windows", "eve file", "xff", "graph", "defender", "sentinel", "cloudtrail", "guardduty"],
)
def test_an_address_that_an_outsider_can_choose_is_no_approved_source(approved, sound, forged):
    assert approved(sound, *forged) == [True] + [False] * len(forged)


def test_a_custom_detections_device_id_is_no_trusted_target(read):
    assert [each["origin"] for each in read(graph(detectionSource="customDetection"))["targets"]] == [
        "untrusted"
    ]


def test_a_rules_own_guide_claims_no_approval(demur, saved):
    guide = "Check whether this was an authorized penetration test."
    records = [
        elastic(rule__note=guide),
        elastic(rule__false_positives=[guide], rule__setup=guide),
        {"signal": {"rule": {"id": "r", "note": guide}}},
        graph(recommendedActions=guide),
        sentinel() | {"RemediationSteps": json.dumps([guide])},
        NOTABLE | {"savedsearch_description": guide},
        ASFF | {"Remediation": {"Recommendation": {"Text": guide}}},
        OCSF | {"remediation": {"desc": guide}},
        wazuh(location="sca", decoder={"name": "sca"}, data={"sca": {"check": {"rationale": guide}}}),
        elastic(reason=guide),
    ]
    claims = [
        "UNVERIFIED_AUTHORIZATION" in each["findings"]
        for each in demur("assess", saved(*records), "--json").json
    ]
    assert claims == [False] * 9 + [True]


def joined(verdict="BenignPositive", comments=(), **properties):
    said = [{"message": text, "author": {"name": "Playbook - demur"}} for text in comments]
    return sentinel(**properties) | {
        "IncidentNumber": 7,
        "Classification": verdict,
        "Comments": json.dumps(said),
    }


HELD = "<p>demur was given 1 of 1 alerts, and held 1.</p>"
NONE, TEST, OWN = LeftOut.UNDETERMINED, LeftOut.APPROVED_TEST, LeftOut.OWN_CLOSURE


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (graph(classification="falsePositive", determination="notEnoughDataToValidate"), NONE),
        (defender(classification="FalsePositive", determination="InsufficientData"), NONE),
        (graph(classification="truePositive", determination="insufficientData"), True),
        (graph(classification="informationalExpectedActivity", determination="securityPersonnel"), TEST),
        (joined(Classification="TruePositive"), True),
        (joined("TruePositive", Classification="FalsePositive"), False),
        (joined(Determination="SecurityTesting"), TEST),
        (joined(comments=[HELD]), False),
        (joined(comments=[HELD, HELD.replace("held 1", "held 0") + "held by demur"]), OWN),
        (playbooks(additionalData={"Classification": "TruePositive"}), True),
        (
            {"id": "7", "incidentWebUrl": "x", "classification": "falsePositive"}
            | {"alerts": [graph(determination="securityTesting")]},
            TEST,
        ),
        (NOTABLE | {"disposition": "safe"}, NONE),
        (NOTABLE | {"disposition": "disposition:2", "_raw": 'disposition="disposition:2"'}, NONE),
        (NOTABLE | {"disposition_label": "benign", "_raw": 'a=1, disposition_label="benign"'}, NONE),
        (NOTABLE | {"disposition": "disposition:2", "_raw": 'disposition="safe"'}, False),
        (NOTABLE | {"disposition": "disposition:1", "_raw": "disposition=disposition:1"}, True),
        (elastic(workflow_tags=["False Positive", "Further investigation required"]), NONE),
    ],
)
def test_a_verdict_is_learned_as_its_analyst_meant_it(saved, record, expected):
    history = read_history(saved(record), Reader())
    assert [*(each.malicious for each in history.precedents), *history.left_out, *history.unreadable] == [
        expected
    ]


@pytest.mark.parametrize(
    "record",
    [
        ASFF | {"Severity": {"Label": "LOW"}, "Types": ["LOW"], "FindingProviderFields": {"Types": ["t"]}},
        joined() | {"AlertSeverity": "High", "Severity": "LOW"},
        {"_type": "Alert", "sourceRef": "1", "severity": 1, "severityLabel": "LOW"},
    ],
)
def test_what_an_analyst_can_edit_is_kept_from_judges(read, record):
    case = read(record)
    assert {item["volatile"] for item in case["evidence"] if item["value"] == "LOW"} == {True}
    assert "LOW" not in case["rule"]


@pytest.mark.parametrize(
    ("record", "severity"),
    [
        (NOTABLE | {"severity": "medium", "urgency": "low"}, "medium"),
        (NOTABLE | {"severity": "medium", "urgency": "high"}, "high"),
        (elastic(severity="low", rule__parameters={"severity": "critical"}), "critical"),
        (elastic(severity="high", rule__parameters={"severity": "low"}), "high"),
        (OCSF | {"severity_id": 2, "vendor_attributes": {"severity_id": 4}}, "high"),
    ],
)
def test_an_event_cannot_lower_its_rules_severity(read, record, severity):
    assert read(record)["severity"] == severity


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ('"a"', '"a"', "suricata"),
        ('{"a": [1], "b": 2}', '{"b": 2, "a": [1]}', "suricata"),
        ("1", "true", "unknown"),
        ('{"a": 1, "a": 2}', '{"a": 2}', "unknown"),
    ],
)
def test_a_key_repeated_with_an_equal_value_is_one_value(read, first, second, expected):
    text = json.dumps(eve())[:-1] + f', "tls": {{"subject": {first}, "sni": "x", "subject": {second}}}}}'
    assert read(text)["format"] == expected


def test_so_is_a_cef_key(read):
    assert read(f"{CEF} msg=a src={SCANNER}")["actors"] == [{"names": [SCANNER], "origin": "system"}]


@pytest.mark.parametrize(
    "header",
    [
        "<36>1 2026-11-17T09:00:00.123456+00:00 DC1 CEF 4688 OddAlert \ufeff",
        "<36>1 2026-11-17T09:00:00Z DC1 CEF 4688 OddAlert - ",
        "11-17-2026\t09:00:01\tAuth.Warning\t10.0.0.9\t1 2026-11-17T09:00:00Z DC1 CEF 4688 OddAlert ï»¿",
        "<14>2026-11-17 00:25:02,862   DC1 -  CEF:",
        "2026-11-17 00:25:02,862 DC1 - INFO - CEF:",
        '99 <14>1 2026-11-17T09:00:00Z DC1 wall 7 - [origin ip="10.0.0.9"] CEF:',
        "Nov 17 09:00:01 relay Nov 17 09:00:00 DC1 CEF:",
        "<14>Nov 17 2026 09:00:00 UTC DC1 wall CEF:",
        "Nov 17 09:00:00 DC1 CEF[12]: ",
        "Nov 17 09:00:00 DC1 CEF: ",
        "2026/11/17 09:00:00 +0100 DC1 wall[7]: CEF:",
        "<14>DC1 CEF:",
        "DC1 CEF:",
    ],
)
def test_cef_is_read_after_the_headers_that_senders_write(read, header):
    case = read(header + CEF.removeprefix("CEF:"))
    assert (case["format"], case["rule"], case["severity"]) == ("cef", "Acme/Wall/100", "medium")
    assert [item["value"] for item in case["evidence"] if item["id"] == "syslog_host"] == ["DC1"]


@pytest.mark.parametrize(
    "header",
    [
        "Nov 17 09:00:00 web-01 sshd[7]: user CEF:",
        "<14>1 2026-11-17T09:00:00Z web-01 sshd 7 - - user CEF:",
        "2026-11-17 09:00:00,123 login failed for CEF:",
        "Invalid user CEF:",
        "Nov 17 09:00:00 web-01 shop: ",
    ],
)
def test_cef_within_a_message_is_only_text(read, header):
    assert read(header + CEF.removeprefix("CEF:"))["format"] != "cef"


SHIPPED = {"@timestamp": LATER, "env": "prod"}
BRIDGE = {
    "version": "0",
    "detail-type": "GuardDuty Finding",
    "source": "aws.guardduty",
    "detail": guardduty(),
}
SHUFFLE = {
    "severity": 2,
    "pretext": "Alert",
    "text": None,
    "rule_id": "31101",
    "id": "1",
    "all_fields": wazuh(),
}


@pytest.mark.parametrize(
    ("wrapper", "record"),
    [
        (SHUFFLE, wazuh()),
        (SHUFFLE | SHIPPED, wazuh()),
        (BRIDGE | SHIPPED, guardduty()),
        (BRIDGE | SHIPPED | {"detail": {"findings": [ASFF]}}, ASFF),
        ({"_index": "i", "_id": "1", "_source": wazuh()} | SHIPPED, wazuh()),
        ({"Type": "Notification", "TopicArn": "t", "Message": json.dumps(BRIDGE | SHIPPED)}, guardduty()),
    ],
)
def test_a_forwarders_wrapper_changes_nothing(read, wrapper, record):
    assert read(wrapper) == read(record)


def test_a_wrappers_keys_cannot_swap_an_alert_for_its_content(demur, read, saved):
    assert read(wazuh() | BRIDGE)["format"] == "wazuh"
    pinned = demur("read", saved(wazuh() | BRIDGE), "--format", "guardduty", "--json")
    assert pinned.json[0]["format"] == "unknown"
    run = demur("assess", saved({"Records": [TRAIL]} | SHIPPED), "--json")
    assert (run.json[0]["case"]["format"], "'@timestamp', 'env'" in run.err) == ("unknown", True)


@pytest.mark.parametrize(
    "time", ["/Date(1794905940000)/", "/Date(1794905940000+0100)/", r"\/Date(1794905940000)\/"]
)
def test_powershells_dates_are_read(read, time):
    case = read(graph(firstActivityDateTime=time))
    assert (case["time"], case["findings"]) == ("2026-11-17T08:59:00+00:00", [])


@pytest.mark.parametrize(
    ("start", "filler", "level", "limit"),
    [
        (b'{"a": "', b"a", 9, "500 times its size"),
        (b"a,b,c\n1,2,", b"a", 9, "500 times its size"),
        (json_lines(wazuh()).encode(), b" ", 1, "64 MiB"),
        (json_lines(wazuh()).encode(), b"\n", 1, "100,000 blank lines"),
    ],
    ids=["value", "cell", "spaces", "blank lines"],
)
def test_a_gzip_that_expands_without_end_is_refused(demur, tmp_path, start, filler, level, limit):
    path = tmp_path / "alerts.gz"
    mebibytes = 1 if filler == b"\n" else 70
    path.write_bytes(gzip.compress(start) + gzip.compress(filler * 2**20, level) * mebibytes)
    run = demur("read", path, "--json")
    assert (run.code, limit in run.err, "the gzip data expands" in run.err) == (2, True, True)


def test_one_alert_repeated_is_within_the_limits_of_gzip(tmp_path):
    from demur.files.reading.sources import open_text

    line = json_lines(wazuh()).encode()
    (tmp_path / "alerts.gz").write_bytes(gzip.compress(line * 10_000) * 10)
    with open_text(tmp_path / "alerts.gz") as text:
        assert sum(map(len, text)) == len(line) * 100_000 > 32 << 20
