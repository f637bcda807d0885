"""A reviewer's verdict reaches the routine judge at once, in every process on the ledger."""

import json
from datetime import UTC, datetime

import pytest

from demur import Gate
from demur.server.review import retention
from tests.support.records import EXAMPLES, json_lines, wazuh
from tests.support.sysmon import sysmon

pytestmark = pytest.mark.extra


@pytest.fixture
def api(start_api):
    return start_api(policy=None)


@pytest.fixture
def history(tmp_path):
    (path := tmp_path / "history.jsonl").write_text(json_lines({"label": "FP", "record": backup(0, "db")}))
    return path


def backup(number, what="mail"):
    return wazuh(id=str(number), full_log=f"backup[{4000 + number}]: {what} is saved")


def routine(answer):
    assert answer["outcome"] == "permit", answer["findings"]
    (found,) = [each["routine"] for each in answer["evaluations"] if each["judge"] == "routine"]
    return found["seen"], found["judged_by"]


def promote(api, demur, *options):
    assert demur("judge", "refit", *options).code == demur("judge", "promote", 1, "--force").code == 0
    api.gate.promoted.refresh()
    assert api.gate.promoted.number == 1


@pytest.mark.parametrize("has_history", [False, True])
def test_a_verdict_teaches_and_a_correction_takes_it_back(either_database, start_api, history, has_history):
    settings = {"history": history} if has_history else {}
    api = start_api(policy=None, **settings)
    first = api.assess(backup(1))
    assert first["outcome"] == "review"
    with Gate(**settings) as library:
        assert library.assess(backup(2)).outcome == "review"
        api.decide(first, "benign")
        assert routine(api.assess(backup(3))) == (1, ["analyst"])
        assert library.assess(backup(4)).outcome == "permit"
        assert api.assess(backup(5, "shadow"))["outcome"] == "review"

        api.decide(first, "dismissed", replace=True)
        assert api.assess(backup(6))["findings"] == first["findings"]
        api.decide(first, "malicious", replace=True)
        attack = api.assess(backup(7))
        assert attack["outcome"] == library.assess(backup(8)).outcome == "review"
        if has_history:
            assert attack["findings"] == ["CONFIRMED_ATTACK", "KNOWN_ATTACK", "NOT_ROUTINE", "RECENT_ATTACK"]


def test_a_new_process_knows_the_verdicts_and_the_ledger_replays(api, demur, tmp_path):
    api.decide(first := api.assess(backup(1)), "benign")
    (path := tmp_path / "alert.jsonl").write_text(json_lines(backup(2)))
    (closed,) = demur("assess", path, "--json").json
    assert routine(closed) == (1, ["analyst"])
    assert "analyst" in demur("explain", closed["assessment_id"]).out
    api.decide(first, "approved", replace=True)
    assert demur("assess", path, "--json").json[0]["outcome"] == "review"
    assert demur("ledger", "replay").code == 0


def test_sysmon_repeats_are_one_variety_and_one_group_verdict_teaches_them(either_database, api):
    for number in range(6):
        api.assess(sysmon(number, "net user"))
    (group,) = api.reviewer.get("/v1/queue").json()["groups"]
    (rule,) = api.reviewer.get(f"/v1/queue/{group['key']}").json()["parts"]
    assert (rule["waiting"], rule["varieties"]) == (6, 1)
    api.reviewer.post(
        f"/v1/queue/{group['key']}/review", json={"verdict": "benign", "through": group["latest"]}
    )
    assert routine(api.assess(sysmon(7, "net user"))) == (6, ["analyst"])
    assert api.assess(sysmon(8, "net user eve /add"))["findings"] == ["NOT_ROUTINE"]


def test_the_gates_own_closures_teach_nothing(api):
    api.decide(first := api.assess(backup(1)), "benign")
    assert [routine(api.assess(backup(number)))[0] for number in (2, 3, 4)] == [1, 1, 1]
    api.decide(first, "dismissed", replace=True)
    assert api.assess(backup(5))["outcome"] == "review"


def test_an_approved_alert_teaches_nothing(start_api):
    api = start_api(policy=None, approvals=EXAMPLES / "approvals.csv")
    scan = next(line for line in (EXAMPLES / "alerts.jsonl").read_text().splitlines() if "10.20.8.8" in line)
    approved = api.assess(json.loads(scan))
    assert approved["status"] == "approved"
    api.decide(approved, "benign")
    with Gate() as without_approvals:
        assert without_approvals.assess(scan).outcome == "review"


def test_dismissing_a_second_copy_leaves_the_verdict_on_the_first(start_api, history):
    api = start_api(policy=None, history=history)
    first = api.assess(backup(1))
    api.decide(api.assess(backup(2)), "benign")
    copy = api.assess(backup(1))
    for each, verdict in (first, "malicious"), (copy, "dismissed"):
        assert api.decide(each, verdict).status_code == 200
    assert api.assess(backup(3))["findings"] == ["CONFIRMED_ATTACK", "KNOWN_ATTACK", "RECENT_ATTACK"]


def test_erasure_takes_a_lesson_with_it(either_database, api):
    api.decide(api.assess(backup(1)), "benign")
    assert api.assess(backup(2))["outcome"] == "permit"
    retention.erase(api.gate.ledger, datetime.now(UTC))
    again = api.assess(backup(3))
    assert again["outcome"] == "review"
    api.decide(again, "benign")
    assert routine(api.assess(backup(4))) == (1, ["analyst"])


@pytest.mark.parametrize("source", ["none", "export", "fitted"])
def test_a_promoted_judge_counts_a_verdict_once_and_it_can_be_taken_back(start_api, demur, history, source):
    if source == "fitted":
        folder = history.with_name("judge")
        assert demur("fit", history, "--out", folder).code == 0
        history = folder
    api = start_api(policy=None, **{} if source == "none" else {"history": history})
    api.decide(first := api.assess(backup(1)), "benign")
    promote(api, demur, *[] if source == "none" else ["--history", history])
    assert routine(api.assess(backup(2))) == (1, ["analyst"])
    api.decide(first, "dismissed", replace=True)
    assert api.assess(backup(3))["outcome"] == "review"
    assert api.assess(backup(4, "db"))["outcome"] == ("review" if source == "none" else "permit")


def test_a_verdict_on_a_record_that_fits_no_map_vouches_for_nothing(api):
    api.decide(api.assess({"note": "all is well"}), "benign")
    assert api.assess({"note": "all is well"})["outcome"] == "review"


def test_a_benign_verdict_overrules_the_precedent_judge_on_that_pattern_alone(start_api):
    api = start_api(policy=None, history=EXAMPLES / "history.jsonl", max_miss=0.05, exhaustive=True)
    past = map(json.loads, (EXAMPLES / "history.jsonl").read_text().splitlines())
    attack = next(each["record"] for each in past if each["label"] == "TP" and "COMMAND=" in str(each))
    alike = attack | {"full_log": attack["full_log"] + " --dry-run"}
    held = api.assess(alike | {"id": "1"})
    assert "PRECEDENT_HOLD" in held["findings"]
    api.decide(held, "benign")
    assert routine(api.assess(alike | {"id": "2"})) == (1, ["analyst"])
    assert "PRECEDENT_HOLD" in api.assess(attack)["findings"]
    api.decide(held, "dismissed", replace=True)
    assert "PRECEDENT_HOLD" in api.assess(alike | {"id": "3"})["findings"]
