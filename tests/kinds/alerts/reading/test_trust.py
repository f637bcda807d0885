from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.core.case import Origin, Party, Severity
from demur.core.errors import ConfigurationError, InputError
from demur.kinds.alerts.reading.reader import Reader
from tests.support.records import eve, wazuh

READER = Reader()
HALF_PAST_NINE = datetime(2026, 11, 17, 9, 30, tzinfo=UTC)


def system(case):
    return {item.id: item.value for item in case.evidence if item.origin is Origin.SYSTEM}


def codes(case):
    return [finding.code for finding in case.findings]


def test_wazuh_keeps_log_text_untrusted():
    case = READER.case(wazuh())
    assert (case.source, case.rule, case.time) == ("wazuh@wazuh-01", "31101", HALF_PAST_NINE)
    assert case.severity is Severity.LOW
    assert case.targets == (Party(("web-01", "10.20.0.11"), Origin.SYSTEM),)
    assert {item.id for item in case.evidence} - system(case).keys() == {
        "rule.description",
        "full_log",
        "data.url",
    }


def test_a_source_address_is_trusted_decoder_by_decoder():
    assert READER.case(wazuh()).actors[0].origin is Origin.SYSTEM
    assert READER.case(wazuh(decoder={"name": "sshd"})).actors[0].origin is Origin.UNTRUSTED


@pytest.mark.parametrize(
    ("location", "origin"), [("/var/log/suricata/eve.json", "system"), ("/app.log", "untrusted")]
)
def test_suricata_inside_wazuh_has_a_composite_rule(location, origin):
    case = READER.case(
        wazuh(rule={"id": "86601", "level": 3}, decoder={"name": "json"}, location=location, data=eve())
    )
    assert case.rule == "86601/2001219"
    assert case.actors == (Party(("203.0.113.5",), Origin(origin)),)


def test_aminer_reads_epoch_times():
    component = {"AnalysisComponentType": "NewMatchPathDetector", "AnalysisComponentName": "New event type"}
    log = {"Timestamps": [HALF_PAST_NINE.timestamp()], "RawLogData": ["GET /"]}
    case = READER.case({"AnalysisComponent": component, "LogData": log})
    assert (case.format, case.rule, case.time) == ("aminer", "New event type", HALF_PAST_NINE)
    assert "LogData.RawLogData[0]" not in system(case)


def test_a_time_with_no_zone_matches_no_window_until_a_zone_is_given():
    record = eve(timestamp="2026-11-17T10:30:00")
    assert READER.case(record).certain_time is None
    assert Reader(zone=ZoneInfo("Europe/Berlin")).case(record).certain_time == HALF_PAST_NINE


hostile_keys = st.sampled_from(
    ["rule.id", "agent.name", "srcip[0]", "_source", "hits", "", '"]', "demur_case."]
)


@given(
    st.dictionaries(hostile_keys | st.text().map("x{}".format), st.sampled_from(["x", [], [eve()], wazuh()]))
)
def test_added_keys_forge_nothing_and_hide_nothing(added):
    case = READER.case(wazuh(data=wazuh()["data"] | added) | added)
    assert system(case) == system(READER.case(wazuh()))


def test_a_record_that_fits_two_formats_is_ambiguous_and_not_skipped():
    case = READER.case(wazuh(event_type="flow", flow_id=1))
    assert (codes(case), system(case)) == (["AMBIGUOUS_RECORD"], {})


def test_added_keys_cannot_skip_an_alert_whose_format_is_not_allowed():
    case = Reader(formats=["suricata"]).case(wazuh(event_type="flow", flow_id=1))
    assert codes(case) == ["AMBIGUOUS_RECORD"]


@pytest.mark.parametrize("event_type", ["malware_detected", "anomaly", "Alert"])
def test_another_products_event_type_is_not_skipped_as_eve(event_type):
    case = READER.case({"timestamp": "2026-11-17T09:30:00Z", "event_type": event_type, "host": "web-01"})
    assert codes(case) == ["UNKNOWN_FORMAT"]


def test_repeated_keys_are_ambiguous_and_both_values_are_kept():
    case = READER.case('{"rule": {"id": "1", "level": 12, "level": 3}}')
    assert (codes(case), system(case)) == (["AMBIGUOUS_RECORD"], {})
    assert [item.value for item in case.evidence] == ["1", "12", "3"]


def test_a_format_that_is_not_allowed_is_wholly_untrusted():
    case = Reader(formats=["suricata"]).case(wazuh())
    assert (case.format, codes(case), system(case)) == ("unknown", ["UNKNOWN_FORMAT", "NEW_SOURCE"], {})
    with pytest.raises(ConfigurationError, match="no trust map is named wazu;"):
        Reader(formats=["wazu"])


def test_a_users_map_adds_a_format(tmp_path):
    path = tmp_path / "door.toml"
    path.write_text(
        'version = 1\nname = "door"\nwhen = {app = ["door"]}\nrule = ["check"]\nsystem = ["check"]'
    )
    case = Reader(maps=[tmp_path]).case({"app": "door", "check": "tailgate", "badge": "approved"})
    assert (case.format, case.rule, system(case)) == ("door", "tailgate", {"check": "tailgate"})

    path.write_text(path.read_text().replace('system = ["check"]', ""))
    with pytest.raises(ConfigurationError, match="check is relied on"):
        Reader(maps=[path])
    path.write_text("version = ")
    with pytest.raises(ConfigurationError, match="not a trust map"):
        Reader(maps=[path])


def test_a_native_case_cannot_call_its_evidence_verified():
    evidence = [
        {"id": "host", "value": "db", "origin": "system"},
        {"id": "ok", "value": True, "origin": "verified"},
    ]
    case = READER.case({"demur_case": 1, "evidence": evidence, "target": ["host"]})
    assert [item.origin for item in case.evidence] == [Origin.SYSTEM, Origin.UNTRUSTED]
    assert case.targets == (Party(("db",), Origin.SYSTEM),)
    assert codes(case) == ["UNVERIFIED_AUTHORIZATION"]


@pytest.mark.parametrize(
    "changes",
    [{"demur_case": 2}, {"actor": ["nobody"]}, {"time": "noon"}, {"evidence": [{"id": "a", "value": 1}] * 2}],
)
def test_a_malformed_native_case_is_refused(changes):
    with pytest.raises(InputError):
        READER.case({"demur_case": 1, "evidence": []} | changes)


@pytest.mark.parametrize(("rule", "level"), [(5710.0, 15.0), ("5710.0", "15.0"), (" 5710", "15 ")])
def test_numbers_from_a_data_frame_keep_their_meaning(rule, level):
    case = READER.case(wazuh(rule={"id": rule, "level": level}))
    assert (case.rule, case.severity) == ("5710", Severity.CRITICAL)


def test_a_severity_off_the_scale_blocks():
    assert codes(READER.case(wazuh(rule={"id": "1", "level": 17}))) == ["UNREADABLE_SEVERITY"]
