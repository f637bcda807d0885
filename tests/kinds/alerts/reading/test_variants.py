"""Less common shapes of the built-in formats."""

import json
from datetime import UTC, datetime

import pytest

from demur.core.findings import Code
from demur.files.reading.documents import Row
from demur.files.times import parse_yearless
from demur.kinds.alerts.reading.reader import Reader

READER = Reader()
AT = "2026-11-17T09:30:00Z"


@pytest.mark.parametrize("heading", ["full_log", "full log", "Full Log", "FullLog"])
def test_wazuhs_log_column_has_one_name(heading):
    case = READER.case(Row({"rule.id": "5710", "rule.level": "5", heading: "text"}))
    assert (case.evidence[-1].id, case.evidence[-1].origin) == ("full_log", "untrusted")


@pytest.mark.parametrize(("index", "rule"), [("notable", "Access - Brute Force - Rule"), ("main", "")])
def test_only_a_notables_source_is_its_rule(index, rule):
    case = READER.case(
        Row({"_time": AT, "_raw": "x", "index": index, "source": "Access - Brute Force - Rule"})
    )
    assert (case.format, case.rule) == ("splunk", rule)


def test_a_cloudtrail_insight_has_a_rule_and_a_target():
    details = {
        "eventSource": "ssm.amazonaws.com",
        "eventName": "SendCommand",
        "insightType": "ApiCallRateInsight",
    }
    case = READER.case(
        {
            "eventType": "AwsCloudTrailInsight",
            "eventTime": AT,
            "recipientAccountId": "12",
            "insightDetails": details,
        }
    )
    assert (case.rule, case.targets[0].names) == ("ApiCallRateInsight/ssm.amazonaws.com/SendCommand", ("12",))


@pytest.mark.parametrize(
    "record",
    [
        {"class_uid": 2004, "cloud": {"account": {"uid": "a"}}},
        {"kibana.alert.rule.rule_id": "r", "host": {"hostname": "a"}},
    ],
)
def test_a_target_is_found_without_the_usual_field(record):
    assert READER.case(record).targets[0].names == ("a",)


def test_a_graph_page_with_a_tip_is_still_a_page():
    alerts = [{"id": name, "serviceSource": "s", "createdDateTime": AT} for name in "ab"]
    page = json.dumps({"@microsoft.graph.tips": "Use $select", "value": alerts})
    assert [case.id for case in READER.cases(page)] == ["a", "b"]


@pytest.mark.parametrize(
    ("stamp", "day"),
    [("Jan  2 23:00:00", "2027-01-02"), ("Dec 31 09:00:00", "2026-12-31"), ("Feb 29 09:00:00", "2024-02-29")],
)
def test_a_syslog_time_takes_the_latest_year_that_has_had_it(stamp, day):
    assert f"{parse_yearless(stamp, datetime(2027, 1, 2, tzinfo=UTC), UTC):%F}" == day


def test_a_guessed_year_is_uncertain_even_in_a_system_field(tmp_path):
    path = tmp_path / "cef.log"
    path.write_text("Sep  8 08:32:20 fw CEF:0|V|P|1|100|Scan|5|src=192.0.2.1\n")
    (case,) = Reader(zone=UTC).read(path)
    assert f"{case.time:%m-%d %T}" == "09-08 08:32:20"
    assert [each.code for each in case.findings] == [Code.UNCERTAIN_TIME]
