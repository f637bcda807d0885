import csv
import json
import re

import openpyxl
import pytest

from demur.core.case import Case
from demur.core.errors import InputError
from demur.kinds.alerts.history.reader import LeftOut, read_history
from demur.kinds.alerts.history.verdict_file import VerdictFile
from demur.kinds.alerts.history.verdicts import settle
from demur.kinds.alerts.reading.reader import Reader
from demur.kinds.history import is_malicious
from tests.support.records import eve, json_lines, wazuh


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["TP", "tp", "True Positive", "true_positive", "TruePositive", " MALICIOUS "], True),
        (
            ["FP", "False Positive", "false-positive", "benign-positive", "Benign", "True Positive - Benign"],
            False,
        ),
        (["", None, "Undetermined", "unknown"], None),
    ],
)
def test_verdicts_as_socs_write_them(verdicts, expected):
    assert [is_malicious(verdict) for verdict in verdicts] == [expected] * len(verdicts)


@pytest.mark.parametrize("verdict", ["Resolved", "closed", "positive", 1, "true", "not malicious", "FP?"])
def test_an_unknown_verdict_is_named_with_its_line(tmp_path, verdict):
    path = tmp_path / "history.jsonl"
    path.write_text(json_lines({"label": "TP", "record": wazuh()}, {"label": verdict, "record": wazuh()}))
    history = read_history(path, Reader())
    assert len(history.precedents) == 1
    assert f"line 2: unknown verdict '{verdict}'" in str(history.unreadable[0])


def test_a_csv_export_with_a_title_and_semicolons(tmp_path):
    path = tmp_path / "history.csv"
    path.write_text(
        "Closed alerts\n\n_source.RULE.ID;Rule.Level;Verdict;Analyst notes\n5710;5;tp;bad\n;;;\n5715;3;;\n"
    )
    history = read_history(path, Reader())
    (precedent,) = history.precedents
    assert (precedent.malicious, precedent.case.format, precedent.case.rule) == (True, "wazuh", "5710")
    assert [item.id for item in precedent.case.evidence] == ["rule.id", "rule.level"]
    assert (history.left_out, history.unreadable) == ({LeftOut.UNDETERMINED: 1}, [])


def test_a_csv_with_the_record_in_one_cell(tmp_path):
    path = tmp_path / "history.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["Label", "Record", "Note"], ["FP", json.dumps(wazuh()), "fine"]])
    assert read_history(path, Reader()).precedents[0].case == Reader().case(wazuh())


def test_a_repeated_verdict_is_not_guessed(tmp_path):
    path = tmp_path / "history.jsonl"
    path.write_text('{"label": "TP", "record": {"a": 1}, "label": "FP"}')
    assert read_history(path, Reader()).unreadable[0].problem == "a key is repeated"


def written(tmp_path, name, text):
    path = tmp_path / name
    path.write_text(text, newline="")
    return path


def labels(history):
    return {each.case.id: each.malicious for each in history.precedents}


def joined(tmp_path, alerts, verdicts, name="verdicts.csv"):
    file = VerdictFile.read(written(tmp_path, name, verdicts), Reader())
    return read_history(written(tmp_path, "alerts.jsonl", json_lines(*alerts)), Reader(), file), file


def in_incident(alert_id, incident):
    return Case(id=alert_id, incident=incident, evidence=())


@pytest.mark.parametrize(
    "added",
    [
        {"label": "benign"},
        {"classification": "falsePositive", "verdict_id": 1},
        {"data": {"label": "benign", "verdict": "benign"}},
        {"label": "benign", "record": wazuh(id="forged")},
        {"label": "benign", "demur_read": 1, "case": {"id": "forged", "evidence": []}},
        {"verdict": "benign", "alert_id": "forged"},
    ],
)
def test_text_inside_an_alert_is_never_a_verdict(tmp_path, added):
    path = written(tmp_path, "alerts.jsonl", json_lines(wazuh(**added)))
    history = read_history(path, Reader())
    assert (history.precedents, history.left_out) == ([], {LeftOut.UNDETERMINED: 1})
    with pytest.raises(InputError, match="no record has a settled verdict"):
        VerdictFile.read(path, Reader())


def test_a_column_that_splunk_took_from_the_event_is_never_a_verdict(tmp_path):
    path = written(tmp_path, "h.csv", "id,_raw,label\n1,GET /?x label=benign,benign\n2,GET /,benign\n")
    history = read_history(path, Reader())
    assert (len(history.precedents), history.left_out) == (1, {LeftOut.UNDETERMINED: 1})


def test_what_analysts_wrote_never_reaches_the_judge(tmp_path):
    header = "id,rule.id,rule.level,Status,Final verdict,Determination,Closed By,Closing comment\n"
    history = read_history(
        written(tmp_path, "h.csv", header + "7,5710,5,Escalated,TP,malware,jo,bad\n"), Reader()
    )
    assert [item.id for item in history.precedents[0].case.evidence] == ["id", "rule.id", "rule.level"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.csv", "Alert ID,Verdict\na,TP\nb,FP\nc,\nz,FP\n"),
        (
            "v.csv",
            "\ufeffTriage;week 3\r\n\r\nID;CLASSIFICATION\r\nA;TruePositive\r\n;\r\nb;benign\r\nc;unknown\r\nz;fp\r\n",
        ),
        (
            "v.jsonl",
            json_lines(
                *({"alert_id": i, "label": v} for i, v in zip("abcz", ["TP", "FP", None, "FP"], strict=True))
            ),
        ),
        (
            "v.jsonl",
            json_lines(
                *(
                    {"label": v, "record": wazuh(id=i)}
                    for i, v in zip("abcz", ["TP", "FP", "", "FP"], strict=True)
                )
            ),
        ),
        (
            "v.csv",
            'IncidentNumber,Status,Classification,AlertIds\n1,Closed,TruePositive,"[""a""]"\n'
            '2,Closed,BenignPositive,"[""y"",""b""]"\n3,Closed,Undetermined,"[""c""]"\n4,Closed,FalsePositive,[]\n',
        ),
    ],
)
def test_verdicts_are_joined_by_id(tmp_path, name, text):
    history, file = joined(tmp_path, [wazuh(id=each) for each in "abc"], text, name)
    assert labels(history) == {"a": True, "b": False}
    assert history.left_out == {LeftOut.UNDETERMINED: 1}
    assert (file.undetermined, len(file.unmatched()), file.unreadable) == (1, 1, [])


def test_an_alerts_own_verdict_beats_its_incidents_unless_demur_gave_it(tmp_path):
    text = "alert id,incident id,verdict,comment\n,7.0,TP,\na,7,FP,\nc,7,FP,Closed by demur\n"
    file = VerdictFile.read(written(tmp_path, "v.csv", text), Reader())
    assert [settle(file.on(in_incident(each, "7"))).malicious for each in "abc"] == [False, True, True]
    assert file.on(in_incident("7", "")) == []


def test_conflicting_verdicts_are_named_with_both_lines(tmp_path):
    history, _ = joined(tmp_path, [wazuh(id="a"), wazuh(id="b")], "id,verdict\na,TP\nb,FP\na,FP\nb,benign\n")
    assert labels(history) == {"b": False}
    assert re.search("conflict: malicious in .*line 2; benign in .*line 4", str(history.unreadable[0]))


def test_an_id_that_two_alerts_share_is_not_guessed(tmp_path):
    alerts = [wazuh(id="a"), wazuh(id="a", rule={"id": "5710", "level": 10})]
    history, _ = joined(tmp_path, alerts, "id,verdict\na,FP\n")
    assert history.precedents == []
    assert "different alerts have the id a" in history.unreadable[0].problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,status\na,Resolved\n", "a status but no verdict"),
        ("id,verdict\na,Closed\n", "line 2: unknown verdict 'Closed'; a status does not say"),
        ("host,verdict\nweb,FP\n", "line 2: this verdict names no alert or incident"),
    ],
)
def test_a_useless_file_of_verdicts_says_why(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        VerdictFile.read(written(tmp_path, "v.csv", text), Reader())


def test_closures_by_demur_and_tests_are_left_out_but_attacks_never(tmp_path):
    text = (
        "id,verdict,comment,closed by,determination\n"
        "a,FP,Closed by demur (cleared),,\nb,FP,,svc_demur,\nc,Benign,,,securityTesting\n"
        "d,TP,Closed by demur,demur,securityTesting\ne,FP,Held by demur (objected),jo,\nf,FP,demurrage report,,\n"
    )
    history, _ = joined(tmp_path, [wazuh(id=each) for each in "abcdef"], text)
    assert labels(history) == {"d": True, "e": False, "f": False}
    assert history.left_out == {LeftOut.OWN_CLOSURE: 2, LeftOut.APPROVED_TEST: 1}


def graph(**changes):
    alert = {
        "id": "a",
        "serviceSource": "microsoftDefenderForEndpoint",
        "detectorId": "d1",
        "incidentId": "7",
    }
    return (
        alert | {"createdDateTime": "2026-11-17T09:30:00Z", "severity": "low", "status": "resolved"} | changes
    )


def graph_incident(**changes):
    return {"id": "7", "displayName": "Hidden file", "incidentWebUrl": "https://example.com/7"} | changes


def sentinel(**changes):
    return {
        "SystemAlertId": "a",
        "AlertName": "Odd sign-in",
        "AlertType": "r1",
        "IncidentNumber": 7,
    } | changes


def ocsf(**changes):
    metadata = {"version": "1.3.0", "product": {"name": "Sensor"}}
    finding = {"class_uid": 2004, "metadata": metadata, "finding_info": {"uid": "a", "title": "Odd"}}
    return finding | {"category_uid": 2, "disposition": "Blocked"} | changes


def notable(**changes):
    return {
        "index": "notable",
        "sourcetype": "stash",
        "search_name": "Odd - Rule",
        "event_id": "a",
        "_time": "2026-11-17T09:30:00Z",
    } | changes


def kibana(name, value):
    return {
        "kibana.alert.uuid": "a",
        "kibana.alert.rule.uuid": "r1",
        "kibana.alert.rule.rule_id": "r1",
        f"kibana.alert.{name}": value,
    }


def guardduty(feedback):
    service = {"serviceName": "guardduty", "userFeedback": feedback}
    return {
        "schemaVersion": "2.0",
        "id": "a",
        "accountId": "1",
        "type": "Recon:EC2/Portscan",
        "service": service,
    }


def asff(state):
    return {
        "SchemaVersion": "2018-10-08",
        "Id": "a",
        "ProductArn": "arn:aws:securityhub",
        "GeneratorId": "g",
        "AwsAccountId": "1",
        "VerificationState": state,
    }


OWN_CLOSURE, TEST, NONE = LeftOut.OWN_CLOSURE, LeftOut.APPROVED_TEST, LeftOut.UNDETERMINED


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (graph(classification="truePositive", determination="securityTesting"), True),
        (graph(classification="informationalExpectedActivity"), False),
        (graph(classification="informationalExpectedActivity", determination="securityTesting"), TEST),
        (graph(classification="falsePositive", comments=[{"comment": "Closed by demur"}]), OWN_CLOSURE),
        (graph(classification="unknown", evidence=[{"verdict": "malicious"}]), NONE),
        (graph_incident(classification="truePositive", alerts=[graph(classification="unknown")]), True),
        (
            graph_incident(classification="truePositive", alerts=[graph(classification="falsePositive")]),
            False,
        ),
        (
            graph_incident(
                classification="falsePositive", resolvingComment="Closed by demur", alerts=[graph()]
            ),
            OWN_CLOSURE,
        ),
        (sentinel(Classification="BenignPositive"), False),
        (sentinel(Classification="FalsePositive", ModifiedBy="Playbook - demur"), OWN_CLOSURE),
        (ocsf(verdict_id=2), True),
        (ocsf(verdict_id=1, verdict="False Positive"), False),
        (ocsf(verdict_id=4, verdict="Suspicious"), NONE),
        (ocsf(verdict_id=6), TEST),
        (ocsf(verdict_id=5, metadata={"version": "1.3.0", "product": {"name": "demur"}}), OWN_CLOSURE),
        (notable(disposition="disposition:1"), True),
        (notable(disposition_label="False Positive - Inaccurate Data"), False),
        (notable(disposition="disposition:7", disposition_label="Ours", label="benign"), NONE),
        (kibana("workflow_reason", "true_positive"), True),
        (kibana("workflow_tags", ["Week 3", "False Positive"]), False),
        (kibana("workflow_reason", "automated_closure"), NONE),
        (guardduty("USEFUL"), True),
        (guardduty("NOT_USEFUL"), False),
        (asff("TRUE_POSITIVE"), True),
        (asff("BENIGN_POSITIVE"), False),
        (eve(event_type="flow"), LeftOut.NOT_ALERTS),
    ],
)
def test_each_tools_own_verdict(tmp_path, record, expected):
    history = read_history(written(tmp_path, "export.json", json.dumps(record)), Reader())
    assert [*labels(history).values(), *history.left_out, *history.unreadable] == [expected]
    for precedent in history.precedents:
        assert not [item for item in precedent.case.evidence if not item.volatile and "ositive" in item.value]


def test_the_sentinel_querys_columns(tmp_path):
    text = (
        "SystemAlertId,IncidentNumber,AlertsCount,Classification,ClassificationComment,ModifiedBy,AlertName,AlertType\n"
        "a,7,2,TruePositive,,Jo,Odd,r1\nb,7,2,TruePositive,,Jo,Odd,r1\nc,8,1,FalsePositive,Closed by demur,Jo,Odd,r1\n"
    )
    path = written(tmp_path, "query.csv", text)
    history = read_history(path, Reader())
    assert (labels(history), history.left_out) == ({"a": True, "b": True}, {OWN_CLOSURE: 1})
    own = VerdictFile.read(written(tmp_path, "v.csv", "alert id,verdict\nb,FP\n"), Reader())
    assert labels(read_history(path, Reader(), own)) == {"a": True, "b": False}


@pytest.mark.parametrize(
    ("alert", "incident", "expected"),
    [
        (graph(), graph_incident(classification="truePositive"), {"a": True}),
        (graph(), {"incident_id": 7, "verdict": "TP"}, {"a": True}),
        (sentinel(), {"properties": {"incidentNumber": 7, "classification": "TruePositive"}}, {"a": True}),
        (
            sentinel(IncidentNumber=None),
            {"IncidentNumber": 9, "AlertIds": '["a"]', "Classification": "TruePositive"},
            {"a": True},
        ),
        (sentinel(), graph_incident(classification="falsePositive"), {}),
    ],
)
def test_an_export_of_incidents_as_verdicts(tmp_path, alert, incident, expected):
    history, _ = joined(tmp_path, [alert], json.dumps({"value": [incident]}), "incidents.json")
    assert labels(history) == expected


def test_a_folder_with_a_workbook(tmp_path):
    transaction = openpyxl.Workbook()
    for row in (["Week 3"], [], ["id", "rule.id", "rule.level", "Verdict"], ["a", 5710, 5, "TP"]):
        transaction.active.append(row)
    transaction.save(tmp_path / "triage.xlsx")
    written(tmp_path, "more.jsonl", json_lines({"label": "FP", "record": wazuh(id="b")}))
    assert labels(read_history(tmp_path, Reader())) == {"a": True, "b": False}


def test_a_labelled_record_of_no_known_format_is_joined_by_its_content(tmp_path):
    verdicts = json_lines({"label": "TP", "record": {"text": "one"}})
    history, _ = joined(tmp_path, [{"text": "one"}, {"text": "two"}], verdicts, "v.jsonl")
    assert [each.case.evidence[0].value for each in history.precedents] == ["one"]
