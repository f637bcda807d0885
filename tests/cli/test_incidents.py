import json

import pytest

from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.kinds.alerts.history.loading import load_history
from demur.kinds.alerts.reading.reader import Reader
from demur.settings import Settings
from tests.support.records import json_lines

AT = "2026-11-17T09:30:00Z"
PERMIT_ALL = '@id("all") permit (principal, action == Action::"proceed", resource);'
HOLD_ONE = PERMIT_ALL.replace(";", ' when { resource.rule == "s/d" };')


def graph(name, **changes):
    return {
        "id": name,
        "serviceSource": "s",
        "detectorId": "d",
        "createdDateTime": AT,
        "severity": "low",
    } | changes


def incident(*alerts):
    return {"id": "7", "displayName": "n", "createdDateTime": AT, "severity": "low", "alerts": list(alerts)}


def sentinel(name, count=2):
    return {
        "SystemAlertId": name,
        "AlertType": "t",
        "AlertSeverity": "Low",
        "IncidentNumber": 7,
        "AlertsCount": count,
    }


@pytest.fixture
def assess(demur, tmp_path):
    def assess(records, flag, *flags, policy=PERMIT_ALL):
        (tmp_path / "alerts.jsonl").write_text(json_lines(*records))
        (tmp_path / "policy.cedar").write_text(policy)
        out = tmp_path / "out.jsonl"
        run = demur(
            "assess", tmp_path / "alerts.jsonl", "--policy", tmp_path / "policy.cedar", flag, out, *flags
        )
        assert run.code == 0, run.err
        return [json.loads(line) for line in out.read_text().splitlines()]

    return assess


@pytest.mark.parametrize(
    ("records", "outcome", "expected"),
    [
        pytest.param([incident(graph("a"), graph("b"))], "permit", 2, id="carried"),
        pytest.param([sentinel("a"), sentinel("b")], "permit", 2, id="joined"),
        pytest.param([sentinel("a")], "review", 2, id="one missing"),
        pytest.param([sentinel("a"), sentinel("A")], "review", 2, id="one twice"),
        pytest.param([sentinel("a"), graph("b", incidentId="7")], "review", 2, id="another tool's number"),
        pytest.param([graph("a", incidentId="7")], "review", None, id="no size"),
        pytest.param([incident()], "review", None, id="no alerts"),
        pytest.param([incident(graph("a")) | {"alerts@odata.nextLink": "x"}], "review", None, id="paged"),
    ],
)
def test_an_incident_closes_only_with_all_its_alerts(assess, records, outcome, expected):
    (line,) = assess(records, "--incidents")
    assert (line["incident"], line["outcome"], line["alerts_expected"]) == ("7", outcome, expected)


def test_one_held_alert_holds_its_incident(assess):
    (line,) = assess([incident(graph("a"), graph("b", detectorId="e"))], "--incidents", policy=HOLD_ONE)
    assert (line["outcome"], line["permitted"], line["held"]) == ("review", ["a"], ["b"])


def test_a_shadow_run_closes_no_incident(assess):
    assert assess([incident(graph("a"))], "--incidents", "--shadow")[0]["outcome"] == "review"


def test_ocsf_updates_read_back_but_never_as_history(assess, tmp_path):
    updates = assess([graph("a"), graph("b", detectorId="e")], "--ocsf", policy=HOLD_ONE)
    assert [each.get("verdict") for each in updates] == ["Benign", None]
    cases = list(Reader().read(tmp_path / "out.jsonl"))
    assert [(each.format, each.id, each.severity.name, each.findings) for each in cases] == [
        ("ocsf", "a", "LOW", ()),
        ("ocsf", "b", "LOW", ()),
    ]
    for history, verdicts in [("out.jsonl", None), ("alerts.jsonl", tmp_path / "out.jsonl")]:
        with pytest.raises(InputError, match="1 records that demur itself closed"):
            load_history(tmp_path / history, Settings(verdicts=verdicts), Warnings())
