"""The learning loop, with the real embedding model, on the example alerts."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from demur.core.kind import Kind
from demur.files.reading.documents import Warnings
from demur.gate.promoted import stored_judge
from demur.kinds.alerts.history.reader import read_history
from demur.kinds.alerts.reading.reader import Reader
from demur.server.learning import judge_store
from demur.server.review import retention
from demur.server.server_gate import ServerGate
from demur.server.tokens import Role
from demur.store.ledger.service_schema import judges
from tests.server.cases import WIPE, alert
from tests.support import ROOT

pytestmark = pytest.mark.extra

EXAMPLES = ROOT / "examples"
PAST = [json.loads(line) for line in (EXAMPLES / "history.jsonl").read_text().splitlines()]


def intrusion(number=1):
    """A use of sudo that the history takes for routine."""
    routine = next(each["record"] for each in PAST if each["label"] != "TP" and "apt update" in str(each))
    return routine | {"id": f"1.{number}"}


def write(path, lines):
    path.write_text("".join(json.dumps(each) + "\n" for each in lines))
    return path


def work_through(api, lines):
    """Everything is assessed first, or a miss would suspend its rule."""
    for assessment, line in [(api.assess(line["record"]), line) for line in lines]:
        assert api.decide(assessment, "malicious" if line["label"] == "TP" else "benign").status_code == 200


def eventually(look, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def fitted(api, number):
    def look():
        judge = api.reviewer.get(f"/v1/judges/{number}").json()
        return judge["state"] != "fitting" and judge

    return eventually(look)


def judge_of(gate):
    fitted = gate.pipeline(Kind.ALERT).history.fitted
    return fitted and fitted.version


def test_a_miss_is_learned_and_the_refit_can_be_rolled_back(either_database, start_api, tmp_path, demur):
    settings = {"history": write(tmp_path / "base.jsonl", PAST[:300]), "max_miss": 0.05}
    api = start_api(**settings, policy=None)
    configured, miss = judge_of(api.gate), api.assess(intrusion())
    assert miss["outcome"] == "permit"
    work_through(api, PAST[300:])
    api.decide(miss, "malicious")
    assert "AUTO_CLOSE_SUSPENDED" in api.assess(intrusion(2))["findings"]

    assert api.administrator.post("/v1/judges").json()["state"] == "fitting"
    assert api.administrator.post("/v1/judges").status_code == 409
    assert api.administrator.post("/v1/judges/1/promotion", json={"force": True}).status_code == 409
    candidate = fitted(api, 1)
    report = candidate["report"]
    assert (report["against"], report["history"], report["verdicts"]) == (configured, 300, 161)
    assert report["comparison"]["candidate"]["missed"]["total"] >= 5
    learned = {"assessment_id": miss["assessment_id"], "current_holds": True, "candidate_holds": True}
    assert learned in report["misses"]
    assert judge_of(api.gate) == configured

    with closing(ServerGate(settings | {"home": tmp_path / "home"}, {}, Warnings())) as another:
        assert api.administrator.post("/v1/judges/1/promotion", json={"force": True}).json()["in_force"] == 1
        eventually(lambda: judge_of(api.gate) == judge_of(another) == candidate["version"], seconds=20)
    for suspension in api.reviewer.get("/v1/suspensions").json():
        api.administrator.delete(f"/v1/suspensions/{suspension['assessment_id']}")
    assert "KNOWN_ATTACK" in api.assess(intrusion(3))["findings"]

    changes = api.administrator.post("/v1/judges/rollback", json={}).json()["changes"]
    assert [(each["action"], each["number"], each["by"]) for each in changes] == [
        ("rollback", 0, "operator"),
        ("promote", 1, "operator"),
    ]
    eventually(lambda: judge_of(api.gate) == configured, seconds=20)
    assert api.assess(intrusion(5))["findings"] == ["CONFIRMED_ATTACK", "KNOWN_ATTACK", "RECENT_ATTACK"]
    assert demur("ledger", "verify").code == demur("ledger", "replay").code == 0


def test_a_team_with_no_history_gets_its_first_judge(start_api, demur, tmp_path):
    api = start_api(policy=None, hold_hours=0.01)  # These few hosts are attacked every day.
    narrow = api.client("narrow", Role.SUBMIT, formats=["wazuh", "demur"])

    def format_read():
        return narrow.post("/v1/assessments", json=alert("a")).json()["case"]["format"]

    work_through(api, PAST[:200])
    assert format_read() != "unknown"
    assert "No fitted judge" in demur("judge", "list").out

    first = demur("judge", "refit", "--max-miss", 0.01)
    assert "it holds every alert" in first.out
    assert "needs 99 distinct attacks" in first.out
    assert "only by force" in demur("judge", "promote", 1).err

    second = demur("judge", "refit", "--max-miss", 0.05)
    assert "In force  closes" in second.out
    assert "its state is discarded" in demur("judge", "promote", 1, "--force").err
    assert demur("judge", "promote", 2, "--by", "ops", "--force").code == 0
    eventually(lambda: judge_of(api.gate), seconds=20)
    outcomes = [api.assess(each["record"])["outcome"] for each in PAST[:60] if each["label"] != "TP"]
    assert outcomes.count("permit") > len(outcomes) / 2
    assert format_read() == "unknown"
    assert "ops promoted judge 2" in demur("judge", "list").out

    # Nothing is left that the judge in force has not learned.
    assert "could not be compared: 0 malicious and 0 benign" in demur("judge", "refit").out
    assert demur("judge", "rollback", 3).code == demur("judge", "discard", 2).code == 2
    assert demur("judge", "promote", 3, "--force").code == 0
    assert "forced promotion" in demur("judge", "list").out
    assert "Judge 2 is in force" in demur("judge", "rollback").out
    assert "configured history" in demur("judge", "rollback").out
    assert "no longer in force" in demur("judge", "promote", 3).err

    # A judge that was altered holds everything. It does not give way to another.
    assert demur("judge", "rollback", 2).code == 0
    with api.gate.ledger.transaction() as transaction:
        transaction.connection.execute(judges.update().where(judges.c.number == 2).values(content=b"altered"))
    with closing(ServerGate({}, {}, Warnings())) as restarted:
        case = restarted.promoted.pipeline.reader.case(intrusion())
        (assessment,) = restarted.pipeline(Kind.ALERT).assess([case])
    assert assessment.outcome == "review"
    assert "JUDGE_FAILED" in assessment.findings
    assert demur("judge", "rollback", 0).code == demur("judge", "discard", 2).code == 0


def test_only_analysts_verdicts_on_alerts_are_exported(start_api, demur, tmp_path):
    api = start_api(approvals=EXAMPLES / "approvals.csv")
    api.decide(api.assess(alert("erased")), "benign")
    retention.erase(api.gate.ledger, datetime.now(UTC))
    for verdict in "benign", "malicious", "approved", "dismissed":
        api.decide(api.assess(alert(verdict, text=verdict)), verdict)
    api.assess(alert("closed by the gate", rule="100"))
    api.decide(api.assess(WIPE, kind="action"), "benign")
    scan = next(line for line in (EXAMPLES / "alerts.jsonl").read_text().splitlines() if "10.20.8.8" in line)
    api.decide(api.assess(json.loads(scan)), "benign")
    corrected = api.assess(alert("corrected", text="corrected"))
    api.decide(corrected, "benign")
    api.decide(corrected, "malicious", replace=True)

    run = demur("judge", "export", out := tmp_path / "verdicts.jsonl")
    assert "1 verdict(s) on alerts that an approval covers" in run.err
    assert "1 verdict(s) whose evidence was erased" in run.err
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    assert [(each["case"]["id"], each["label"]) for each in lines] == [
        ("benign", "benign"),
        ("malicious", "malicious"),
        ("corrected", "malicious"),
    ]
    assert [each.malicious for each in read_history(out, Reader()).precedents] == [False, True, True]
    assert demur("judge", "export", out).code == 2
    assert len(out.read_text().splitlines()) == 3


def test_a_refit_keeps_the_history_in_use(start_api, demur, tmp_path):
    history = write(tmp_path / "base.jsonl", PAST[:10])
    demur("fit", history, "--out", tmp_path / "judge")
    api = start_api(history=tmp_path / "judge")
    api.decide(api.assess(PAST[0]["record"]), "benign" if PAST[0]["label"] == "TP" else "malicious")
    forgets = "learned nothing of the configured history"
    assert forgets not in demur("judge", "refit").out
    with api.gate.ledger.reading() as connection:
        kept, configured = (
            stored_judge(connection, n, judge_store.version_of(connection, n)) for n in (1, 0)
        )
    assert kept.routines.rules
    assert kept.routines == configured.routines
    assert forgets not in demur("judge", "refit", "--history", tmp_path / "judge").out
    whole = demur("judge", "refit", "--history", history).out
    assert forgets not in whole
    assert "1 verdict(s) and 9 past case(s)" in whole


def test_a_refit_that_fails_or_dies_makes_way_for_the_next(api, demur):
    assert "no benign or malicious verdict" in demur("judge", "refit").err
    assert fitted(api, 1)["state"] == "failed"
    with api.gate.ledger.transaction() as transaction:
        judge_store.claim(transaction.connection, "another machine")
    assert "another machine has already started" in demur("judge", "refit").err

    long_ago = (datetime.now(UTC) - judge_store.SILENCE - timedelta(seconds=1)).isoformat()
    with api.gate.ledger.transaction() as transaction:
        transaction.connection.execute(judges.update().values(heartbeat=long_ago))
    assert api.administrator.post("/v1/judges").json()["number"] == 3
    assert "no benign or malicious verdict" in fitted(api, 3)["problem"]
    assert fitted(api, 2)["problem"] == "the refit stopped without a result"
