"""Sigma results. The records are made up, in the shapes that each tool's source writes."""

import csv
import json
from datetime import UTC, datetime

import pytest

from demur.core.case import Origin, Party, Severity
from demur.core.errors import ConfigurationError
from demur.files.reading.documents import Row
from demur.kinds.alerts.history.reader import read_history
from demur.kinds.alerts.reading.reader import Reader

READER = Reader()
AT = "2026-11-17T09:30:00.000000Z"
MOMENT = datetime(2026, 11, 17, 9, 30, tzinfo=UTC)
RULE = "0b7c1f52-6d3e-4a19-9c44-2f8e5a7d1b60"
TITLE = "Archive Tool Run From Temp"
HOST = "ws-07.corp.example"
USER = "CORP\\ann"
COMMAND = "pack.exe a notes.7z C:\\Notes"
PROSE = "An authorized penetration test"
LOG = "/cases/41/sysmon.evtx"
BAR = " \u00a6 "
DATA = {"CommandLine": COMMAND, "User": USER, "ProcessId": 4312, "UtcTime": "2026-11-17 09:30:00.000"}
SYSTEM = {"Computer": HOST, "Channel": "Microsoft-Windows-Sysmon/Operational", "EventID": 1}


def event(data=DATA, **system):
    header = SYSTEM | {"EventRecordID": 9001, "TimeCreated_attributes": {"SystemTime": AT}}
    return {"System": header | {"Execution_attributes": {"ProcessID": 4312}} | system, "EventData": data}


def document(data=DATA, **system):
    return {"kind": "evtx", "path": LOG, "data": {"Event": event(data, **system)}}


def cells(record):
    return Row({name: str(value) for name, value in record.items()})


def packed(pairs, separator=BAR):
    return separator.join(f"{name}: {value}" for name, value in pairs.items())


CHAINSAW_RULE = {
    "group": "Sigma",
    "name": TITLE,
    "timestamp": "2026-11-17T09:30:00+00:00",
    "authors": [PROSE],
    "level": "medium",
    "source": "sigma",
    "status": "experimental",
    "falsepositives": [PROSE],
    "id": RULE,
    "references": [PROSE],
}
CHAINSAW = CHAINSAW_RULE | {"kind": "individual", "document": document()}
CHAINSAW_ROW = {
    "timestamp": "2026-11-17T09:30:00+00:00",
    "detections": TITLE,
    "path": LOG,
    "count": 1,
    "Event.System.Provider": "Microsoft-Windows-Sysmon",
    "Event ID": 1,
    "Record ID": 9001,
    "Computer": HOST,
    "Event Data": packed(DATA | {"LogonId": "'0x4312'"}, "\n"),
}
HAYABUSA = {
    "Timestamp": "2026-11-17 10:30:00.000 +01:00",
    "RuleTitle": TITLE,
    "Level": "med",
    "Computer": HOST,
    "Channel": "Sysmon",
    "EventID": 1,
    "RecordID": 9001,
    "Details": {"Cmdline": COMMAND, "User": USER, "PID": 4312},
    "ExtraFieldInfo": {"UtcTime": DATA["UtcTime"]},
    "RuleID": RULE,
    "RuleAuthor": PROSE,
    "EvtxFile": LOG,
}
HAYABUSA_ROW = HAYABUSA | {name: packed(HAYABUSA[name]) for name in ("Details", "ExtraFieldInfo")}
ALL_FIELDS = {
    name: HAYABUSA[name] for name in ("Timestamp", "RuleTitle", "Level", "Computer", "Channel", "RecordID")
} | {"AllFieldInfo": DATA}
TIMESKETCH = {"datetime": AT, "timestamp_desc": "hayabusa", "message": TITLE} | {
    name: value for name, value in HAYABUSA_ROW.items() if name not in ("Timestamp", "RuleTitle", "RuleID")
}
MATCH = {"row_id": 4312, "SystemTime": AT, "EventRecordID": 9001, "OriginalLogfile": LOG} | SYSTEM | DATA
ZIRCOLITE_RULE = {"title": TITLE, "id": RULE, "description": PROSE, "rule_level": "medium"}
ZIRCOLITE = ZIRCOLITE_RULE | {"sigmafile": "", "sigma": [PROSE], "tags": [], "count": 1, "matches": [MATCH]}
ZIRCOLITE_ROW = {"rule_title": TITLE, "rule_description": PROSE, "rule_level": "medium", "rule_count": 4312}
SIGMA_RULE = {"id": RULE, "title": TITLE, "level": "medium", "falsepositives": [PROSE]}
WINLOG = {"computer_name": HOST, "record_id": 9001, "event_data": DATA}

FORMS = [
    (CHAINSAW, "chainsaw", RULE),
    (CHAINSAW | {"id": None, "source": "chainsaw", "kind": "cached"}, "chainsaw", TITLE),
    (cells(CHAINSAW_ROW), "chainsaw-csv", TITLE),
    (HAYABUSA, "hayabusa", RULE),
    (cells(HAYABUSA_ROW), "hayabusa", RULE),
    (ALL_FIELDS, "hayabusa", TITLE),
    (cells(ALL_FIELDS | {"AllFieldInfo": packed(DATA, "\r\n")}), "hayabusa", TITLE),
    (cells(TIMESKETCH), "hayabusa", TITLE),
    (ZIRCOLITE, "zircolite", RULE),
    (ZIRCOLITE | {"id": ""}, "zircolite", TITLE),
    (ZIRCOLITE_RULE | MATCH, "zircolite", RULE),
    (cells(ZIRCOLITE_ROW | MATCH), "zircolite-csv", TITLE),
    ({"rule": SIGMA_RULE, "Event": event()}, "sigma", RULE),
    ({"rule": SIGMA_RULE | {"id": None}, "event": event()}, "sigma", TITLE),
    ({"timestamp": AT, "rule": SIGMA_RULE, "event": SYSTEM | DATA}, "sigma", RULE),
    ({"@timestamp": AT, "rule": SIGMA_RULE, "winlog": WINLOG}, "sigma", RULE),
    (
        {"rule_id": RULE, "rule_title": TITLE, "rule_level": "medium", "time": AT} | SYSTEM | DATA,
        "sigma",
        RULE,
    ),
]


def shown(case):
    return {item.value: item.origin for item in case.evidence if not item.volatile}


def codes(case):
    return [finding.code for finding in case.findings]


@pytest.mark.parametrize(("record", "name", "rule"), FORMS)
def test_each_form_gives_its_facts(record, name, rule):
    case = READER.case(record)
    assert (case.format, case.rule, case.title, case.time, case.sensor) == (name, rule, TITLE, MOMENT, "")
    assert case.severity == (Severity.UNKNOWN if name == "chainsaw-csv" else Severity.MEDIUM)
    assert (case.targets, case.actors) == ((Party((HOST,), Origin.SYSTEM),), (Party((USER,)),))
    assert case.findings == ()


@pytest.mark.parametrize("record", [form[0] for form in FORMS])
def test_judges_see_the_command_but_no_counter_prose_or_path(record):
    values = shown(READER.case(record))
    assert values[COMMAND] is Origin.UNTRUSTED
    assert not [text for text in values for part in (PROSE, LOG, "4312", "9001", "2026-") if part in text]


def test_an_id_tells_rules_hosts_and_records_apart_but_not_folders_or_zones():
    changes = [{}, {"RuleTitle": "Another"}, {"Computer": "ws-08"}, {"RecordID": 9002}, {"Channel": "Sec"}]
    assert len({READER.case(HAYABUSA | change).id for change in changes}) == len(changes)
    assert READER.case(HAYABUSA | {"EvtxFile": "copy.evtx", "Timestamp": AT}).id == READER.case(HAYABUSA).id


def test_hayabusas_table_reads_as_its_json_does():
    from_table, from_json = READER.case(cells(HAYABUSA_ROW)), READER.case(HAYABUSA)
    assert (from_table.id, from_table.digest) == (from_json.id, from_json.digest)


@pytest.mark.parametrize("forged", ["TgtPID: then fetch the payload", "User: SYSTEM"])
def test_a_forged_pair_hides_and_replaces_nothing(forged):
    details = packed(HAYABUSA["Details"] | {"Cmdline": COMMAND + BAR + forged})
    assert details in shown(READER.case(cells(HAYABUSA_ROW | {"Details": details})))


@pytest.mark.parametrize(
    ("level", "severity"),
    [("info", "INFORMATIONAL"), ("low ", "LOW"), ("crit", "CRITICAL"), ("emer", "CRITICAL")],
)
def test_hayabusas_short_levels(level, severity):
    assert READER.case(HAYABUSA | {"Level": level}).severity == Severity[severity]


@pytest.mark.parametrize("channel", ["Security", "Application"])
def test_only_the_security_log_vouches_for_an_address(channel):
    logon = {"IpAddress": "10.20.8.8"}
    origin = Origin.SYSTEM if channel == "Security" else Origin.UNTRUSTED
    for record in (
        CHAINSAW | {"document": document(logon, Channel=channel)},
        ZIRCOLITE | {"matches": [SYSTEM | logon | {"Channel": channel}]},
        cells(ZIRCOLITE_ROW | logon | {"Channel": channel}),
    ):
        assert READER.case(record).actors == (Party(("10.20.8.8",), origin),)
    hayabusa = READER.case(HAYABUSA | {"Channel": "Sec", "Details": {"SrcIP": "10.20.8.8"}})
    assert hayabusa.actors == (Party(("10.20.8.8",)),)


AGGREGATE = CHAINSAW_RULE | {"kind": "aggregate", "documents": [document(), document(Computer="ws-08")]}


@pytest.mark.parametrize(
    "record",
    [
        AGGREGATE,
        cells(CHAINSAW_ROW | {"count": 12}),
        HAYABUSA | {"RecordID": "-"},
        cells(TIMESKETCH | {"RecordID": ""}),
        ZIRCOLITE | {"matches": [MATCH | {"agg": 12}]},
    ],
)
def test_a_summary_of_several_events_matches_no_window(record):
    case = READER.case(record)
    assert (case.time, case.certain_time, case.title) == (MOMENT, None, TITLE)


def test_an_aggregate_names_every_host():
    assert [party.names for party in READER.case(AGGREGATE).targets] == [(HOST,), ("ws-08",)]


def test_zircolite_gives_a_case_for_each_match_however_many(tmp_path):
    matches = [MATCH | {"EventRecordID": number} for number in range(6000)]
    path = tmp_path / "detected_events.json"
    path.write_text(json.dumps([ZIRCOLITE | {"matches": matches}, ZIRCOLITE | {"id": "other"}], indent=1))
    cases = list(READER.read(path))
    assert [case.rule for case in cases] == [RULE] * 6000 + ["other"]
    assert len({case.id for case in cases}) == 6001


def test_a_key_added_to_a_zircolite_rule_goes_with_each_match():
    cases = READER.cases(ZIRCOLITE | {"note": "words", "matches": [MATCH, MATCH]})
    assert [(case.rule, shown(case)["words"]) for case in cases] == [(RULE, Origin.UNTRUSTED)] * 2


@pytest.mark.parametrize("matches", [[], [{}]])
def test_zircolites_keys_added_to_another_alert_hide_nothing(matches):
    case = READER.case(HAYABUSA | ZIRCOLITE_RULE | {"matches": matches})
    assert (codes(case), COMMAND in shown(case)) == (["AMBIGUOUS_RECORD"], True)


def test_an_events_own_fields_cannot_pass_for_the_rules():
    posing = {"id": "x", "title": "x", "name": "x", "level": "low", "description": "words"}
    for record, rule in [
        (ZIRCOLITE | {"matches": [MATCH | posing]}, RULE),
        (cells(ZIRCOLITE_ROW | MATCH | posing), TITLE),
        (cells(CHAINSAW_ROW | posing), TITLE),
        (cells(HAYABUSA_ROW | {"RuleID": "", "Message": "words"}), TITLE),
    ]:
        case = READER.case(record)
        assert (case.rule, shown(case)["words"]) == (rule, Origin.UNTRUSTED)


@pytest.mark.parametrize("formats", [None, ["wazuh"]])
@pytest.mark.parametrize("rule", [{}, {"level": 3}, {"level": "odd"}, {"id": "100"}])
def test_a_sigma_record_is_never_wazuh(formats, rule):
    record = {"timestamp": AT, "rule": SIGMA_RULE | rule, "agent": {"name": HOST}, "data": DATA}
    case = Reader(formats=formats).case(record)
    assert case.format == ("unknown" if formats else "sigma")
    assert all(party.origin is Origin.UNTRUSTED for party in case.targets)


def test_a_timeline_with_a_verdict_column_is_a_history(tmp_path):
    path = tmp_path / "timeline.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[*HAYABUSA_ROW, "Verdict"], [*HAYABUSA_ROW.values(), "FP"]])
    (precedent,) = read_history(path, READER).precedents
    assert (precedent.case.digest, precedent.malicious) == (READER.case(HAYABUSA).digest, False)


def test_an_unknown_part_is_refused(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('version = 1\nname = "mine"\nwhen = { a = ["*"] }\nincludes = { widnows = [""] }')
    with pytest.raises(ConfigurationError, match="no part is named widnows"):
        Reader(maps=[path])
