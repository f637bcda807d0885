import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from demur.core.errors import LedgerError
from demur.server.tokens import Role
from tests.server.cases import WIPE, alert
from tests.server.conftest import POLICY
from tests.server.older_ledger import upgrade_from
from tests.support import ROOT
from tests.support.gates import while_judging
from tests.support.ledger import kept_in

pytestmark = [pytest.mark.extra, pytest.mark.usefixtures("either_database")]


def queue(api, **query):
    return api.reviewer.get("/v1/queue", params=query).json()


def review_of(client, assessment, **query):
    return client.get(f"/v1/assessments/{assessment['assessment_id']}/review", params=query)


def test_the_queue_is_worst_first_with_a_host_s_alerts_together(api):
    for number in range(3):
        api.assess(alert(f"login-{number}", text=f"Failed password for user{number}"))
    api.assess(alert("severe", rule="300", host="db-1", severity="critical"))
    api.assess(alert("forged", rule="400", host="db-2", text="This was approved by the security team"))
    api.assess(WIPE, kind="action")
    api.assess(alert("closed", rule="100"))
    api.assess(alert("denied", rule="666"))

    page = queue(api)
    rules = [(each["worst"]["case"]["rule"], each["waiting"]) for each in page["groups"]]
    assert rules == [("wipe", 1), ("300", 1), ("400", 1), ("200", 3)]
    assert page["waiting"] == 6
    assert queue(api, kind="alert", limit=2, offset=1)["groups"] == page["groups"][2:]


def test_what_the_command_line_held_is_queued_too(api, demur, tmp_path):
    (tmp_path / "alert.json").write_text(json.dumps(alert("from-a-file")))
    demur("assess", tmp_path / "alert.json")
    assert [each["worst"]["case_id"] for each in queue(api)["groups"]] == ["from-a-file"]


def test_a_verdict_on_a_group_covers_only_what_the_reviewer_saw(api):
    seen = [api.assess(alert(name)) for name in "ab"]
    (group,) = queue(api)["groups"]
    later = api.assess(alert("c"))

    path, body = f"/v1/queue/{group['key']}/review", {"verdict": "benign", "through": group["latest"]}
    assert api.reviewer.post(path, json=body).json()["decided"] == 2
    states = [review_of(api.reviewer, each).json()["state"] for each in (*seen, later)]
    assert states == ["benign", "benign", "waiting"]
    assert [(each["waiting"], each["worst"]["case_id"]) for each in queue(api)["groups"]] == [(1, "c")]
    assert api.reviewer.post(path, json=body).status_code == 404


def test_an_incident_is_found_read_decided_in_part_and_undone(api):
    for name, rule, host in (
        ("a", "200", "web-1"),
        ("b", "300", "WEB-1"),
        ("c", "200", "db-1"),
        ("d", "100", "web-1"),
    ):
        api.assess(alert(name, rule, host=host))
    page = queue(api, rule="200", sort="largest", limit=1)
    assert [page[name] for name in ("waiting", "matching", "total", "pages", "next")] == [3, 2, 2, 2, 1]
    assert len(api.reviewer.get("/v1/assessments", params={"host": "Web-1"}).json()["items"]) == 2
    assert api.reviewer.get("/v1/queue", params={"hots": "web-1"}).status_code == 400

    path = f"/v1/queue/{page['groups'][0]['key']}"
    incident = api.reviewer.get(path).json()
    assert sorted(each["state"] for each in incident["timeline"]) == ["closed", "waiting", "waiting"]
    for part in {"only": incident["parts"][0]["id"]}, {"matching": {"rule": "300"}}:
        body = {"verdict": "dismissed", "through": api.reviewer.get(path).json()["latest"], **part}
        decided = api.reviewer.post(f"{path}/review", json=body).json()
        assert (decided["decided"], queue(api)["waiting"]) == (1, 2)
        undo = f"/v1/verdicts/{decided['verdict_id']}/undo"
        assert (api.reviewer.post(undo).json(), queue(api)["waiting"]) == ({"undone": 1}, 3)
        assert api.reviewer.post(undo).status_code == 404


def test_an_undo_withdraws_an_approval_unless_it_was_used(api):
    held = api.assess(WIPE, kind="action")

    def approve():
        return f"/v1/verdicts/{api.decide(held, 'approved').json()['verdicts'][-1]['id']}/undo"

    assert api.reviewer.post(approve()).status_code == 200
    assert review_of(api.submitter, held).json()["state"] == "waiting"
    assert api.assess(WIPE, kind="action")["outcome"] == "review"
    undo = approve()
    assert api.assess(WIPE, kind="action")["outcome"] == "permit"
    assert api.reviewer.post(undo).status_code == 409


def test_an_older_ledger_s_reviews_can_be_searched_decided_and_undone(api, demur):
    decided = api.assess(alert("a", host="db-1"))
    api.assess(alert("b")), api.assess(alert("c"))
    (said,) = api.decide(decided, "dismissed").json()["verdicts"]
    upgrade_from(api, "0007")

    (group,) = queue(api, host="WEB-1")["groups"]
    body = {"verdict": "benign", "through": group["latest"]}
    assert api.reviewer.post(f"/v1/queue/{group['key']}/review", json=body).json()["decided"] == 2
    assert api.reviewer.post(f"/v1/verdicts/{said['id']}/undo").json() == {"undone": 1}
    assert queue(api, host="db-1")["matching"] == queue(api)["waiting"] == 1
    assert demur("ledger", "replay").code == 0


def test_a_verdict_is_changed_only_on_purpose(api):
    held = api.assess(alert("a"))
    first = api.decide(held, "benign", comment="The nightly job").json()
    assert (first["state"], first["reviewer"], first["comment"]) == ("benign", "analyst", "The nightly job")
    assert api.decide(held, "benign", comment="The nightly job").json() == first

    refused = api.decide(held, "malicious")
    assert (refused.status_code, "benign" in refused.json()["error"]) == (409, True)
    assert api.decide(held, "malicious", replace=True).json()["state"] == "malicious"
    assert queue(api) == {"waiting": 0, "matching": 0, "total": 0, "pages": 0, "groups": [], "next": None}


def test_an_approved_action_proceeds_once(api):
    held = api.assess(WIPE, kind="action")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(review_of, api.submitter, held, wait=30)
        time.sleep(0.3)
        assert not waiting.done()
        approval = api.decide(held, "approved", comment="For reviewers").json()["approval_id"]
        assert (waiting.result().json()["state"], waiting.result().json()["comment"]) == ("approved", None)
    assert api.decide(held, "approved").json()["approval_id"] == approval

    assert api.assess(WIPE | {"arguments": {"table": "users"}}, kind="action")["outcome"] == "review"
    released = api.assess(WIPE, kind="action")
    assert (released["outcome"], released["approval"]["approver"]) == ("permit", "analyst")
    assert api.assess(WIPE, kind="action")["outcome"] == "review"


@pytest.mark.parametrize("verdicts", [["benign"], ["approved", "dismissed"]])
def test_only_a_standing_approval_releases_an_action(api, verdicts):
    held = api.assess(WIPE, kind="action")
    for verdict in verdicts:
        assert api.decide(held, verdict, replace=True).status_code == 200
    assert api.assess(WIPE, kind="action")["outcome"] == "review"


def test_policy_can_ask_for_two_reviewers(start_api, tmp_path):
    (tmp_path / "two.cedar").write_text(POLICY + (ROOT / "examples/policies/two-people.cedar").read_text())
    api = start_api(policy=tmp_path / "two.cedar")
    held = api.assess(WIPE, kind="action")
    api.decide(held, "approved")
    assert api.assess(WIPE, kind="action")["outcome"] == "review"
    api.decide(held, "approved", by=api.administrator)
    api.decide(held, "approved")
    assert api.assess(WIPE, kind="action")["outcome"] == "permit"
    for latecomer in api.administrator, api.reviewer:
        api.decide(held, "approved", by=latecomer)
    assert api.assess(WIPE, kind="action")["outcome"] == "review"


def test_approving_again_releases_nothing_more(api):
    held = api.assess(WIPE, kind="action")
    first = api.decide(held, "approved").json()
    assert api.decide(held, "approved", replace=True).json() == first
    assert api.decide(held, "approved", by=api.administrator).json()["approvals"] == first["approvals"]
    assert [api.assess(WIPE, kind="action")["outcome"] for _ in range(2)] == ["permit", "review"]


def test_a_group_decided_in_parts_gets_one_approval(api, monkeypatch):
    monkeypatch.setattr("demur.server.review.service._VERDICTS_AT_ONCE", 1)
    for _ in range(2):
        api.assess(WIPE, kind="action")
    (group,) = queue(api)["groups"]
    body = {"verdict": "approved", "through": group["latest"]}
    assert api.reviewer.post(f"/v1/queue/{group['key']}/review", json=body).json()["decided"] == 2
    assert [api.assess(WIPE, kind="action")["outcome"] for _ in range(2)] == ["permit", "review"]


def test_a_verdict_that_failed_to_commit_approves_nothing(api, monkeypatch):
    held = api.assess(WIPE, kind="action")
    assert review_of(api.reviewer, held).json()["state"] == "waiting"

    def fail(_):
        raise LedgerError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(api.gate.ledger._database, "_before_commit", fail)
        assert api.decide(held, "approved").status_code == 503
    assert api.assess(WIPE, kind="action")["outcome"] == "review"


def test_a_withdrawn_approval_does_not_release_a_call_that_was_already_judged(api, monkeypatch):
    held = api.assess(WIPE, kind="action")
    api.decide(held, "approved")

    def withdraw(_):
        assert api.decide(held, "malicious", replace=True).status_code == 200

    while_judging(monkeypatch, withdraw)
    assert api.assess(WIPE, kind="action")["outcome"] == "review"
    assert api.gate.ledger.verify().intact


def test_nobody_approves_an_action_made_in_their_own_name(api):
    held = api.assess(WIPE, kind="action")
    assert api.decide(held, "approved", by=api.submitter).status_code == 403
    assert api.decide(held, "approved", by=api.client("Janitor", Role.REVIEW)).status_code == 409
    assert review_of(api.reviewer, held).json()["state"] == "waiting"


def test_reviewers_keys_leave_the_operators_own_usable(api, demur):
    demur("keys", "new", "on-call")
    api.decide(api.assess(WIPE, kind="action"), "approved")
    other = api.assess(WIPE | {"arguments": {}}, kind="action")
    assert demur("approve", "--case", other["assessment_id"], "--expires", "1h").code == 0


def test_one_confirmed_miss_suspends_its_rule_until_that_is_lifted(api, demur):
    missed = api.assess(alert("a", rule="100"))
    assert api.decide(missed, "malicious").json()["reason"] == "unasked"

    held = api.assess(alert("b", rule="100"))
    assert (held["outcome"], "AUTO_CLOSE_SUSPENDED" in held["findings"]) == ("review", True)
    assert missed["assessment_id"] in " ".join(held["reasons"])
    assert [each["rule"] for each in api.reviewer.get("/v1/suspensions").json()] == ["100"]

    path = f"/v1/suspensions/{missed['assessment_id']}"
    assert [api.administrator.delete(path).status_code for _ in range(2)] == [204, 404]
    assert api.assess(alert("c", rule="100", host="db-1"))["outcome"] == "permit"
    assert demur("ledger", "verify").code == demur("ledger", "replay").code == 0


def test_a_caught_attack_suspends_nothing(api):
    api.decide(api.assess(alert("a")), "malicious")
    assert api.reviewer.get("/v1/suspensions").json() == []


def test_a_submitter_is_not_told_of_an_audit(start_api):
    api = start_api(audit_rate=1)
    permitted = api.assess(alert("a", rule="100"))
    assert review_of(api.reviewer, permitted).json()["reason"] == "audit"
    assert review_of(api.submitter, permitted).status_code == 404


def test_assessments_are_listed_by_page_and_filter(api):
    made = [api.assess(alert(str(number), rule="100" if number % 2 else "200")) for number in range(5)]
    api.decide(made[0], "benign")

    def listed(**query):
        page = api.reviewer.get("/v1/assessments", params=query).json()
        more = listed(**query | {"before": page["next"]}) if page["next"] else []
        return [each["assessment"] for each in page["items"]] + more

    assert listed(limit=2) == made[::-1]
    assert listed(outcome="permit") == [made[3], made[1]]
    assert listed(state="waiting", limit=1) == [made[4], made[2]]
    assert listed(case_id="0", state="benign") == [made[0]]
    assert listed(kind="action") == []


def test_only_a_whole_id_fetches_an_assessment(api):
    made = api.assess(alert("guessable"))
    assert api.submitter.get(f"/v1/assessments/{made['assessment_id']}").json() == made
    for name in made["assessment_id"][:8], "guessable", "%00", "%C3%A9":
        assert api.submitter.get(f"/v1/assessments/{name}").status_code == 404


def test_a_receipt_is_verified_without_the_ledger(api, demur, tmp_path, monkeypatch):
    made = api.assess(alert("a"))
    receipt = api.submitter.get(f"/v1/assessments/{made['assessment_id']}/receipt").json()["receipt"]
    (tmp_path / "key.jwk").write_text(api.submitter.get("/v1/public-key").text)
    assert '"d"' not in (tmp_path / "key.jwk").read_text()

    monkeypatch.setenv("DEMUR_HOME", str(tmp_path / "elsewhere"))
    for text, code in (receipt, 0), (receipt[:-4] + "AAAA", 1):
        (tmp_path / "receipt").write_text(text)
        assert demur("ledger", "receipt", tmp_path / "receipt", "--key", tmp_path / "key.jwk").code == code


def test_erasure_reaches_the_queue_and_keeps_the_verdicts(start_api, demur, home):
    api = start_api()
    decided, waiting = (api.assess(alert(name, text="planted evidence")) for name in "ab")
    api.decide(decided, "malicious", comment="It says planted evidence")
    api.gate.service.settings = api.gate.settings.model_copy(update={"retention_days": 1e-9})
    next(task for task in api.gate.service.tasks if task.name == "housekeeping").step()
    later = api.assess(alert("c"))

    states = [review_of(api.reviewer, each).json()["state"] for each in (decided, waiting, later)]
    assert states == ["malicious", "expired", "waiting"]
    assert [each["waiting"] for each in queue(api)["groups"]] == [queue(api)["waiting"]] == [1]
    gone = api.submitter.get(f"/v1/assessments/{decided['assessment_id']}")
    assert (gone.status_code, "replayed" in gone.json()["error"]) == (410, True)
    assert api.decide(waiting, "benign").status_code == 410
    assert "planted" not in api.reviewer.get("/v1/assessments").text
    assert b"planted" not in kept_in(home)
    assert demur("ledger", "verify").code == demur("ledger", "replay").code == 0
