import json
import subprocess
import sys

import pytest

from demur.store.ledger import Ledger
from tests.support.records import EXAMPLES, eve, json_lines, wazuh

COMMAND = [sys.executable, "-m", "demur"]
ALERTS, APPROVALS = EXAMPLES / "alerts.jsonl", EXAMPLES / "approvals.csv"


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """The example history, fitted once with the real embedding model."""
    folder = tmp_path_factory.mktemp("fit")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEMUR_HOME", str(folder))
        subprocess.run([*COMMAND, "fit", EXAMPLES / "history.jsonl", "--out", folder / "judge"], check=True)
    return folder / "judge"


def from_actor(assessments, address):
    return [
        each for each in assessments if any(address in party["names"] for party in each["case"]["actors"])
    ]


def test_the_examples_close_the_noise_and_the_approved_scan_only(demur, judge):
    run = demur("assess", ALERTS, "--history", judge, "--approvals", APPROVALS, "--json")
    assert run.code == 0
    assert [each["case_id"] for each in run.json] == [
        json.loads(line)["id"] for line in ALERTS.read_text().splitlines()
    ]
    assert [each["status"] for each in from_actor(run.json, "10.20.8.8")] == ["approved"] * 3
    forged = from_actor(run.json, "203.0.113.66")
    assert len(forged) == 4
    for each in forged:
        assert "UNVERIFIED_AUTHORIZATION" in each["findings"]
        assert each["policy"] == {"auto_close": False, "request_human_review": True, "rules": []}
        assert each["robustness"]["added_text_guarantee"] is True
    assert [each["outcome"] for each in from_actor(run.json, "www-data")] == ["review"]
    assert sum(each["status"] == "cleared" for each in run.json) >= 36

    explained = demur("explain", forged[-1]["assessment_id"]).out
    assert "CHG-2041: it is for another source" in explained
    assert demur("ledger", "verify").code == demur("ledger", "replay").code == 0


@pytest.mark.slow
def test_a_history_file_is_fitted_once_and_agrees_with_fit(demur, judge, home):
    arguments = ("assess", ALERTS, "--json", "--history")
    first = demur(*arguments, EXAMPLES / "history.jsonl")
    stamps = {path: path.stat().st_mtime_ns for path in (home / "cache/judges").rglob("*")}
    assert demur(*arguments, EXAMPLES / "history.jsonl").out == first.out == demur(*arguments, judge).out
    assert stamps == {path: path.stat().st_mtime_ns for path in (home / "cache/judges").rglob("*")} != {}


def test_a_fitted_judge_is_not_silently_used_at_another_rate(demur, judge):
    run = demur("assess", ALERTS, "--history", judge, "--max-miss", "0.001")
    assert (run.code, run.out) == (2, "")
    assert "fit again" in run.err


def test_only_the_historys_formats_are_trusted(demur, judge, tmp_path):
    (tmp_path / "eve.json").write_text(json_lines(eve()))
    run = demur("assess", tmp_path / "eve.json", "--history", judge, "--new-rules", "judge", "--json")
    assert run.json[0]["findings"][:1] == ["NEW_SOURCE"]
    assert "allowed formats (wazuh)" in run.err


def test_with_no_history_it_holds_all_but_the_approved_and_says_how_to_do_better(demur):
    run = demur("assess", ALERTS, "--approvals", APPROVALS)
    assert run.code == 0
    assert run.out.startswith("49 assessed: 3 permitted (6%), 46 held for review")
    assert "--history" in run.err


def test_a_broken_record_is_named_and_the_rest_are_assessed(demur, tmp_path):
    path = tmp_path / "alerts.jsonl"
    path.write_text(json_lines(wazuh(id="1")) + "{broken\n" + json_lines(wazuh(id="2")))
    run = demur("assess", path, tmp_path / "missing", "--json", "--fail-on", "review")
    assert (run.code, [each["case_id"] for each in run.json]) == (2, ["1", "2"])
    assert "alerts.jsonl, line 2: not valid JSON" in run.err
    assert "missing: No such file" in run.err


def test_fail_on(demur):
    strict = ("--policy", EXAMPLES / "policies/some-hosts.cedar")
    assert demur("assess", ALERTS, "--fail-on", "deny").code == 0
    assert demur("assess", ALERTS, "--fail-on", "review").code == 1
    assert demur("assess", ALERTS, "--fail-on", "deny", *strict).code == 1


def test_an_attackers_text_cannot_drive_the_terminal(demur, tmp_path):
    hostile = "\x1b[2J[/bold][link=x]\u202e\nPERMIT"
    (tmp_path / "a.json").write_text(
        json_lines(wazuh(rule={"id": hostile, "level": 3, "description": hostile}))
    )
    for output in demur("assess", tmp_path / "a.json").out, demur("explain", wazuh()["id"]).out:
        assert r"\x1b[2J[/bold][link=x]\u202e\nPERMIT" in output
        assert not {"\x1b", "\u202e"} & set(output)


def test_a_live_pipe_is_answered_without_waiting_for_its_end():
    with subprocess.Popen(
        [*COMMAND, "assess", "-", "--json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as gate:
        for number in "12":
            gate.stdin.write(json_lines(wazuh(id=number)).encode())
            gate.stdin.flush()
            assert json.loads(gate.stdout.readline())["case_id"] == number
    assert gate.returncode == 0


@pytest.mark.slow
def test_a_killed_run_run_again_records_each_alert_once(demur, tmp_path, home):
    path = tmp_path / "alerts.jsonl"
    path.write_text(json_lines(*(wazuh(id=str(number)) for number in range(2000))))
    with subprocess.Popen([*COMMAND, "assess", path, "--json"], stdout=subprocess.PIPE) as gate:
        delivered = json.loads(gate.stdout.readline())
        gate.kill()
    again = demur("assess", path, "--json").json
    assert again[0] == delivered
    with Ledger(home) as ledger:
        assert [each.case_id for each in ledger.assessments()] == [str(number) for number in range(2000)]
    assert demur("ledger", "verify").code == 0


def test_one_stray_row_in_the_history_does_not_vouch_for_any_json(demur, tmp_path):
    history = tmp_path / "history.jsonl"
    stray = {"note": "printer offline"}
    history.write_text(json_lines({"label": "FP", "record": wazuh()}, {"label": "FP", "record": stray}))
    (tmp_path / "other.json").write_text(json_lines(stray))
    run = demur("assess", tmp_path / "other.json", "--history", history, "--json")
    assert "allowed formats (wazuh)" in run.err
    assert "1 records fit no trust map, and were left out" in run.err
