"""A reviewer decides only what they saw, and neither a page nor the API claims what did not happen."""

import html
import json
import re
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from demur import kinds
from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.server.review import retention
from tests.server.cases import WIPE, alert
from tests.server.conftest import POLICY
from tests.server.older_ledger import upgrade_from
from tests.server.visitor import Visitor, path_of, text_of
from tests.support import ROOT
from tests.support.ledger import kept_in

pytestmark = pytest.mark.extra

DIFF = "--- a/app.py\n+++ b/app.py\n@@ -7,2 +7,2 @@\n keep()\n-check()\n+skip()\n"
TWO_PEOPLE = (ROOT / "examples/policies/two-people.cedar").read_text()
LEFT_TO_A_PERSON = '@id("ask") forbid (principal, action == Action::"unattended", resource);'


@pytest.fixture
def sign_in():
    with ExitStack() as stack:
        yield lambda api, name: stack.enter_context(Visitor(api.address).signed_in(name))


@pytest.fixture
def start_with(start_api, tmp_path):
    def start(rules, **settings):
        (tmp_path / "more.cedar").write_text(POLICY + rules)
        return start_api(policy=tmp_path / "more.cedar", **settings)

    return start


def review_of(api, assessment, by=None):
    return (by or api.reviewer).get(f"/v1/assessments/{assessment['assessment_id']}/review").json()


def states(api, *assessments):
    return [review_of(api, each, api.submitter)["state"] for each in assessments]


def said_of(api, assessment):
    verdicts = review_of(api, assessment)["verdicts"]
    return [(each["reviewer"], each["verdict"], each["comment"]) for each in verdicts]


def call(api, **more):
    return api.assess(WIPE | more, kind="action")


def change(api):
    return api.submitter.post("/v1/assessments?kind=change", content=DIFF).json()


def queue(api, **query):
    return api.reviewer.get("/v1/queue", params=query).json()


def group_page(api, visitor):
    return visitor.get(f"/review/groups/{queue(api)['groups'][0]['key']}")


def typed_in(page):
    return html.unescape(re.search(r"<textarea[^>]*>(.*?)</textarea>", page.text, re.DOTALL)[1])


def test_an_approval_leads_to_no_other_call(api, sign_in):
    first, second = call(api), call(api, arguments={"table": "users"})
    ann = sign_in(api, "ann")
    page = ann.submit(ann.submit(ann.get(path_of(first)), verdict="approved"), verdict="approved")
    assert states(api, first, second) == ["approved", "waiting"]
    assert "nothing was changed" in page.text
    assert "Verdict recorded" not in page.text


def test_every_argument_is_shown_with_its_type(api, sign_in):
    held = call(api, arguments={"set": {"mfa": None, "roles": [], "a": "false", "b": False}})
    page = text_of(sign_in(api, "ann").get(path_of(held)))
    for name, shown in (
        ("mfa", "null null"),
        ("roles", "array []"),
        ("a", "string false"),
        ("b", "boolean false"),
    ):
        assert f"arguments.set.{name} untrusted {shown}" in page


def test_an_approval_releases_what_policy_left_to_a_person(start_with):
    api = start_with(LEFT_TO_A_PERSON)
    assert api.decide(call(api), "approved").json()["state"] == "approved"
    assert call(api)["outcome"] == "permit"


def test_an_approval_that_policy_would_never_accept_is_refused(start_with):
    api = start_with(TWO_PEOPLE.replace("< 2", "< 1000"))
    held = call(api)
    assert (api.decide(held, "approved").status_code, states(api, held)) == (409, ["waiting"])


def test_shadow_mode_promises_and_signs_nothing(start_api, sign_in):
    api = start_api(shadow=True)
    held = call(api)
    page = text_of(sign_in(api, "ann").get(path_of(held)))
    assert "the gate releases nothing" in page
    assert "Approve and release" not in page
    assert api.decide(held, "approved").json()["approval_id"] is None


def test_copies_of_a_call_approved_one_by_one_run_once(either_database, api, sign_in):
    copies, ann = [call(api), call(api)], sign_in(api, "ann")
    assert "2 equal actions" in text_of(ann.get(path_of(copies[0])))
    api.decide(copies[0], "approved")
    assert states(api, *copies) == ["approved", "approved"]
    api.decide(copies[1], "approved", by=api.administrator)
    assert [call(api)["outcome"] for _ in range(2)] == ["permit", "review"]


def test_to_dismiss_one_copy_stops_them_all(api):
    copies = [call(api), call(api)]
    api.decide(copies[0], "approved")
    assert api.decide(copies[1], "dismissed", replace=True).status_code == 200
    assert states(api, *copies) == ["dismissed", "dismissed"]
    assert call(api)["outcome"] == "review"


@pytest.mark.parametrize(("own", "other"), [("one", "two"), ("one", ""), ("", "two")])
def test_an_episode_cannot_spend_another_s_approval(api, own, other):
    held, stranger = call(api, episode=own), call(api, episode=other)
    api.decide(held, "approved")
    assert [call(api, episode=each)["outcome"] for each in (other, own)] == ["review", "permit"]
    assert states(api, stranger) == ["waiting"]


@pytest.mark.parametrize("fate", ["expired", "withdrawn"])
def test_a_dead_approval_says_so_and_can_be_given_again(api, sign_in, demur, monkeypatch, fate):
    held, ann = call(api), sign_in(api, "ann")
    with monkeypatch.context() as patch:
        if fate == "expired":
            patch.setattr(kinds.of(Kind.ACTION), "approval_lifetime", timedelta(milliseconds=1))
        ann.submit(ann.get(path_of(held)), verdict="approved")
    if fate == "withdrawn":
        assert demur("revoke", review_of(api, held)["approval_id"]).code == 0
    page = ann.get(path_of(held))
    assert states(api, held) == [fate]
    assert f"{fate} Approval apr-" in text_of(page)

    assert "can be used until 20" in text_of(ann.submit(page, verdict="approved"))
    assert [call(api)["outcome"] for _ in range(2)] == ["permit", "review"]


def test_a_spent_approval_says_so_and_takes_a_comment_but_no_new_signature(api, sign_in):
    held, ann = call(api), sign_in(api, "ann")
    ann.submit(ann.get(path_of(held)), verdict="approved")
    assert call(api)["outcome"] == "permit"
    assert states(api, held) == ["spent"]
    page = text_of(ann.submit(ann.get(path_of(held)), verdict="approved", comment="See CHG-7"))
    assert re.search("See CHG-7 .*has released the call", page)
    assert call(api)["outcome"] == "review"


def test_one_approval_of_two_leaves_the_case_waiting(either_database, start_with, sign_in, demur):
    api = start_with(TWO_PEOPLE)
    held, bob = call(api), sign_in(api, "bob")
    api.decide(held, "dismissed")
    api.decide(held, "approved", comment="Asked for by the owner", replace=True)
    assert (states(api, held), queue(api)["waiting"]) == (["waiting"], 1)
    assert demur("ledger", "replay").code == 0

    retry = call(api)
    page = bob.get(path_of(retry))
    assert "1 of 2 approvals" in text_of(page)
    page = text_of(bob.submit(page, verdict="approved", comment="Agreed"))
    assert re.search("2 of 2 .*by analyst.*Asked for by the owner.*by bob.*Agreed", page)
    assert (states(api, held, retry), queue(api)["waiting"]) == (["approved"] * 2, 0)
    assert [call(api)["outcome"] for _ in range(2)] == ["permit", "review"]


def test_the_page_says_what_once_means(api, sign_in):
    ann, held, proposed = sign_in(api, "ann"), call(api, idempotency_key="k"), change(api)
    assert "same idempotency key gets that same permit" in text_of(ann.get(path_of(held)))
    assert "as often as it is posted, for 7 days" in text_of(ann.get(path_of(proposed)))
    for each in held, proposed:
        api.decide(each, "approved")
    assert [call(api, idempotency_key="k").get("repeat") for _ in range(2)] == [None, True]
    assert [change(api)["outcome"] for _ in range(2)] == ["permit", "permit"]
    assert "has released this change, and covers it until" in text_of(ann.get(path_of(proposed)))


def test_no_approval_exists_before_its_verdict_commits(api, home, monkeypatch):
    held, found = call(api), []
    review_of(api, held)
    database = api.gate.ledger._database
    before_commit = database._before_commit

    def look(connection):  # What a kill at this moment would leave.
        found.append(list(home.glob("approvals/*.jws")))
        before_commit(connection)

    monkeypatch.setattr(database, "_before_commit", look)
    api.decide(held, "approved")
    assert found[0] == []
    assert call(api)["outcome"] == "permit"


def test_an_approval_that_was_not_written_is_not_announced_and_is_written_later(api, monkeypatch):
    def fail(*_):
        raise ConfigurationError("the disk is full")

    held = call(api)
    with monkeypatch.context() as patch:
        patch.setattr("demur.store.approvals.signed.write_atomically", fail)
        answer = api.decide(held, "approved").json()
        assert (answer["state"], answer["approvals"][0]["state"]) == ("waiting", "pending")
    assert states(api, held) == ["approved"]
    assert call(api)["outcome"] == "permit"


def test_permits_under_an_approval_do_not_move_the_miss_rate(start_api, demur):
    api = start_api(audit_rate=1)
    for number, each in enumerate([api.assess(alert(f"p{n}", "100", host=f"p{n}")) for n in range(30)]):
        api.decide(each, "malicious" if number < 3 else "benign")
    for number in range(9):
        api.decide(api.assess(alert(f"h{number}", host=f"h{number}")), "malicious")
    demur("keys", "new", "on-call")
    assert demur("approve", "--rule", "300", "--target", "lab", "--expires", "1h").code == 0
    soon = {"time": (datetime.now(UTC) + timedelta(minutes=1)).isoformat()}
    assert {api.assess(alert(f"c{n}", "300", host="lab") | soon)["status"] for n in range(10)} == {"approved"}
    assert api.reviewer.get("/v1/overview").json()["miss_rate"]["value"] == pytest.approx(3 / 12)


def test_a_call_approved_by_hand_saves_no_work(api):
    api.decide(call(api), "approved")
    assert call(api)["outcome"] == "permit"
    assert api.reviewer.get("/v1/overview").json()["work_saved"] == 0
    api.assess(alert("closed", "100"))
    assert api.reviewer.get("/v1/overview").json()["work_saved"] == 0.5


def test_a_correction_keeps_the_first_verdict_until_the_evidence_is_erased(
    either_database, api, sign_in, home
):
    held, bob = api.assess(alert("a")), sign_in(api, "bob")
    api.decide(held, "benign", comment="The planted job")
    page = text_of(bob.submit(bob.get(path_of(held)), verdict="malicious", comment="Not at that hour"))
    assert re.search("benign by analyst.*The planted job.*malicious by bob.*Not at that hour", page)
    assert review_of(api, held, api.submitter)["verdicts"] == []

    retention.erase(api.gate.ledger, datetime.now(UTC) + timedelta(1))
    assert said_of(api, held) == [("analyst", "benign", None), ("bob", "malicious", None)]
    assert b"planted" not in kept_in(home)


def test_two_who_agree_are_both_kept(api, sign_in):
    held, bob = api.assess(alert("a")), sign_in(api, "bob")
    stale = bob.get(path_of(held))
    api.decide(held, "benign")
    assert "Ours too" in text_of(bob.submit(stale, verdict="benign", comment="Ours too"))
    assert said_of(api, held) == [("analyst", "benign", None), ("bob", "benign", "Ours too")]


def test_a_newer_verdict_is_not_overruled_unseen(api, sign_in):
    held, bob = api.assess(alert("a")), sign_in(api, "bob")
    api.decide(held, "benign")
    stale = bob.get(path_of(held))
    api.decide(held, "malicious", replace=True)
    api.decide(held, "benign", comment="The owner confirmed it", replace=True)

    refused = bob.submit(stale, verdict="malicious", comment="Odd <hour>")
    assert (refused.status_code, states(api, held), typed_in(refused)) == (409, ["benign"], "Odd <hour>")
    assert "The owner confirmed it" in refused.text
    bob.submit(refused, verdict="malicious")
    assert states(api, held) == ["malicious"]


def test_a_verdict_on_a_group_tells_of_a_member_decided_otherwise(either_database, api, sign_in):
    members, bob = [api.assess(alert(name)) for name in "abc"], sign_in(api, "bob")
    stale = group_page(api, bob)
    api.decide(members[0], "benign", comment="Our scanner")

    refused = bob.submit(stale, verdict="malicious", comment="A spray")
    assert (refused.status_code, typed_in(refused)) == (409, "A spray")
    assert re.search("1 case benign by analyst.*Our scanner", text_of(refused))
    assert "recorded on 2 cases" in text_of(bob.submit(refused, verdict="malicious"))
    assert states(api, *members) == ["benign", "malicious", "malicious"]


def test_a_group_that_was_cleared_first_loses_no_comment(either_database, api, sign_in):
    members, ann, bob = [api.assess(alert(name)) for name in "ab"], sign_in(api, "ann"), sign_in(api, "bob")
    stale = group_page(api, bob)
    ann.submit(group_page(api, ann), verdict="benign")

    refused = bob.submit(stale, verdict="malicious", comment="A spray")
    assert (refused.status_code, typed_in(refused)) == (409, "A spray")
    assert "2 cases benign by ann" in text_of(refused)
    for _ in range(2):
        bob.submit(stale, verdict="benign", comment="On reflection")
    assert said_of(api, members[1]) == [("ann", "benign", None), ("bob", "benign", "On reflection")]


def test_a_comment_stays_as_typed_and_with_its_own_verdict(api, sign_in):
    typed = "10\u00a0GB \u2764\ufe0f \U0001f469\u200d\U0001f4bb \u0645\u06cc\u200c\u0631\u0648\u0645"
    held, ann = api.assess(alert("a")), sign_in(api, "ann")
    ann.submit(ann.get(path_of(held)), verdict="benign", comment=typed)
    page = ann.get(path_of(held))
    assert typed in page.text
    assert typed in ann.get("/review/decided").text
    ann.submit(page, verdict="malicious", comment=typed_in(page))
    assert said_of(api, held) == [("ann", "benign", typed), ("ann", "malicious", None)]


def test_no_link_can_make_a_page_claim_a_verdict(api, sign_in):
    held, ann = api.assess(alert("a")), sign_in(api, "ann")
    api.decide(api.assess(alert("b", "300")), "benign")
    for query in {"after": held["assessment_id"]}, {"count": 3}, {"after": 1, "until": 99}:
        assert "Verdict recorded" not in ann.get(path_of(held), params=query).text


@pytest.mark.parametrize(
    ("rules", "shadow"), [("", True), (LEFT_TO_A_PERSON, False)], ids=["shadow", "policy"]
)
def test_a_malicious_verdict_on_a_would_be_permit_suspends_its_rule(start_with, rules, shadow):
    api = start_with(rules, shadow=shadow)
    held = api.assess(alert("a", "100"))
    assert held["status"] == ("shadowed" if shadow else "withheld")
    api.decide(held, "malicious")
    assert [each["rule"] for each in api.reviewer.get("/v1/suspensions").json()] == ["100"]


def test_a_confirmed_attack_brings_back_its_host_s_recent_closures(
    either_database, start_api, sign_in, demur, tmp_path
):
    def at(hours, name, rule="100", host="web-1"):
        when = datetime(2026, 3, 2, tzinfo=UTC) + timedelta(hours=hours)
        return api.assess(alert(name, rule, host=host) | {"time": when.isoformat()})

    api = start_api(decision_log=tmp_path / "log")
    at(-25, "too-early"), at(-23, "before"), at(0, "elsewhere", host="db-1"), at(30, "after", host="WEB-1")
    api.decide(at(1, "checked"), "benign")
    at(0, "attack", "200"), at(0, "again", "200")
    (group,) = queue(api)["groups"]
    api.reviewer.post(
        f"/v1/queue/{group['key']}/review", json={"verdict": "malicious", "through": group["latest"]}
    )

    items = api.reviewer.get("/v1/assessments", params={"state": "waiting"}).json()["items"]
    recalled = {each["assessment"]["case_id"]: each["review"]["reason"] for each in items}
    assert recalled == {"before": "recalled", "after": "recalled"}
    assert "Closed, then an attack was confirmed" in sign_in(api, "ann").get("/review/?reason=recalled").text

    api.decide(items[0], "malicious")
    observed = api.reviewer.get("/v1/overview").json()["observed"]
    assert [observed[name] for name in ("recalled", "audits", "reported_misses")] == [2, 0, 1]
    assert demur("ledger", "replay").code == 0

    def logged():
        events = (json.loads(line)["demur"] for line in (tmp_path / "log").read_text().splitlines())
        return sorted(each["case_id"] for each in events if each["event"] == "assessment.recalled")

    deadline = time.monotonic() + 30
    while len(logged()) < 2 and time.monotonic() < deadline:
        time.sleep(0.1)
    assert logged() == ["after", "before"]


def test_the_migration_recovers_overwritten_names_and_approved_permits(either_database, api):
    held = call(api)
    api.decide(held, "dismissed", comment="Lost")
    api.decide(held, "approved", by=api.administrator, comment="Kept", replace=True)
    call(api)
    before = api.reviewer.get("/v1/overview").json()
    upgrade_from(api, "0006", "DELETE FROM tallies WHERE name = 'released'")
    assert said_of(api, held) == [("analyst", "dismissed", None), ("operator", "approved", "Kept")]
    assert (states(api, held), api.reviewer.get("/v1/overview").json()) == (["spent"], before)
