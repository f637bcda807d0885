import csv
import os

import pytest

from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.kinds.alerts.history.loading import load_history
from demur.settings import Settings
from demur.store.ledger import records
from tests.support.records import EXAMPLES, json_lines, wazuh

PERMIT_ALL = '@id("all") permit (principal, action == Action::"proceed", resource);'


@pytest.fixture
def alerts(tmp_path):
    path = tmp_path / "alerts.jsonl"
    path.write_text(json_lines(wazuh(id="a"), wazuh(id="b"), wazuh(id="c", data={"srcip": "192.0.2.1"})))
    return path


@pytest.fixture
def verdicts(tmp_path):
    path = tmp_path / "verdicts.csv"
    path.write_text("id,verdict\na,FP\nb,TP\nc,FP\n")
    return path


@pytest.fixture
def permit_all(tmp_path):
    path = tmp_path / "policy.cedar"
    path.write_text(PERMIT_ALL)
    return path


def learned(path, **settings):
    warnings = Warnings()
    history = load_history(path, Settings(**settings), warnings)
    return {each.case.id: each.malicious for each in history.precedents}, " ".join(warnings.notices)


def saved_later(path):
    later = path.stat().st_mtime + 3600
    os.utime(path, (later, later))


def test_a_permit_counts_against_only_verdicts_saved_after_it(demur, alerts, verdicts, permit_all):
    assert {each["outcome"] for each in demur("assess", alerts, "--policy", permit_all, "--json").json} == {
        "permit"
    }
    assert learned(alerts, verdicts=verdicts) == ({"a": False, "b": True, "c": False}, "")
    saved_later(verdicts)
    assert learned(alerts, verdicts=verdicts) == (
        {"b": True},
        f"{alerts}: left out 2 records that demur itself closed",
    )


def test_a_shadow_run_closes_nothing(demur, alerts, verdicts, permit_all):
    assert demur("assess", alerts, "--policy", permit_all, "--shadow").code == 0
    saved_later(verdicts)
    assert len(learned(alerts, verdicts=verdicts)[0]) == 3


def test_a_persons_label_on_a_closed_alert_stands(demur, tmp_path, alerts, permit_all):
    demur("assess", alerts, "--policy", permit_all)
    labelled = tmp_path / "history.jsonl"
    labelled.write_text(json_lines({"label": "benign", "record": wazuh(id="a")}))
    saved_later(labelled)
    assert learned(labelled)[0] == {"a": False}


def test_an_approved_test_is_never_benign_history(demur, alerts, verdicts):
    expected = (
        {"b": True, "c": False},
        f"{alerts}: left out 1 records that were approved or a security test",
    )
    assert learned(alerts, verdicts=verdicts, approvals=[EXAMPLES / "approvals.csv"]) == expected
    demur("assess", alerts, "--approvals", EXAMPLES / "approvals.csv")
    assert learned(alerts, verdicts=verdicts) == expected


def test_demurs_csv_is_history_only_with_a_persons_verdicts(demur, tmp_path, alerts, permit_all):
    results = tmp_path / "results.csv"
    demur("assess", alerts, "--policy", permit_all, "--csv", results)
    with pytest.raises(InputError, match="demur's own results, and an outcome is no verdict"):
        learned(results)
    rows = list(csv.reader(results.read_text(encoding="utf-8-sig").splitlines()))
    with results.open("w", newline="") as file:
        csv.writer(file).writerows(
            [*row, cell] for row, cell in zip(rows, ["Verdict", "FP", "TP", ""], strict=True)
        )
    assert learned(results)[0] == {"a": False, "b": True}
    case = load_history(results, Settings(), Warnings()).precedents[0].case
    assert (case.format, case.rule) == ("wazuh", "31101")


def test_a_history_with_only_a_status_says_so(tmp_path):
    path = tmp_path / "closed.csv"
    path.write_text("rule.id,rule.level,Status\n5710,5,Resolved\n")
    with pytest.raises(InputError, match="a status but no verdict"):
        learned(path)


def test_what_does_not_join_is_counted(alerts, verdicts):
    verdicts.write_text("id,verdict\na,FP\nx,TP\ny,FP\n")
    notices = learned(alerts, verdicts=verdicts)[1]
    assert "left out 2 records with no settled verdict" in notices
    assert f"2 verdicts match no alert; the first is in {verdicts}, line 3" in notices


def test_verdicts_need_a_history(demur, alerts, verdicts):
    run = demur("assess", alerts, "--verdicts", verdicts)
    assert (run.code, "--verdicts needs --history" in run.err) == (2, True)


def test_a_partial_reply_is_named_in_history_and_in_verdicts(tmp_path, alerts, verdicts):
    page = tmp_path / "page.json"
    page.write_text(json_lines({"hits": {"total": 9, "hits": [{"_source": wazuh(id="a")}]}}))
    assert "partial: it holds 1 of 9" in learned(page, verdicts=verdicts)[1]
    page.write_text(json_lines({"value": [{"id": "a", "verdict": "FP"}], "nextLink": "more"}))
    assert "partial: nextLink is set" in learned(alerts, verdicts=page)[1]


def test_only_the_histories_own_permits_are_read(demur, tmp_path, alerts, verdicts, permit_all, monkeypatch):
    assessed = tmp_path / "assessed.jsonl"
    assessed.write_text(json_lines(wazuh(id="A"), wazuh(id="b"), wazuh(id="other")))
    demur("assess", assessed, "--policy", permit_all)
    saved_later(verdicts)
    rows, read = [], records.read_assessment
    monkeypatch.setattr(records, "read_assessment", lambda row: rows.append(row) or read(row))
    assert learned(alerts, verdicts=verdicts)[0] == {"b": True, "c": False}
    assert len(rows) == 1
