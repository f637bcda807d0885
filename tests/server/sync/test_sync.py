import json
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from demur.files.reading.documents import Warnings
from demur.server.review import retention
from demur.server.server_gate import ServerGate
from demur.server.sync import marks
from demur.server.sync.pulling import Puller
from demur.server.sync.rounds import Sync, alone
from demur.settings import load_settings
from demur.store.ledger import Ledger
from tests.siem.servers import Cut, Down, Dropped, Partial
from tests.siem.servers.base import SECRET
from tests.siem.servers.elastic import TAGS
from tests.support.ledger import kept_in

pytestmark = pytest.mark.slow

CLOSING = ["elastic", "elastic8", "defender", "sentinel", "splunk"]


def test_first_use_shows_a_backtest_and_closes_nothing(soc):
    routine, odd = soc.add(), soc.odd()
    soc.siem.fault = lambda request: Down if request.writes else None
    run = soc.sync()
    assert "6 were benign and 0 malicious" in run.out
    assert "Rule suppression" in run.out
    assert "2 assessed: 1 would have been permitted, 1 held" in run.out
    assert (soc.closed, "shadow mode" in run.err) == (set(), True)
    assert soc.sync().out == "Nothing is new.\n"

    soc.siem.fault = lambda request: None
    soc.sync("--close")
    assert soc.closed == {routine}
    assert soc.review(odd).state == "waiting"
    assert soc.demur("ledger", "verify").code == soc.demur("ledger", "replay").code == 0


@pytest.mark.parametrize("product", CLOSING)
def test_a_week_in_each_product(open_soc, product):
    soc = open_soc(product)
    routine, taken, odd = soc.add(), soc.add(), soc.odd(host="web-1")
    soc.siem.take(taken)
    soc.sync("--close")
    assert soc.closed == {routine}
    [comment] = soc.siem.comments(routine)
    assert comment.startswith("Closed by demur")
    assert soc.assessment(routine).id in comment
    assert soc.review(routine).review is None  # Its own closure is no verdict.

    soc.siem.judge(odd, "benign")
    soc.sync("--close")
    assert [(each.verdict, each.reviewer) for each in soc.review(odd).verdicts] == [
        ("benign", f"siem:{soc.siem.product}")
    ]
    again = soc.odd(host="web-1")
    soc.sync("--close")
    assert soc.closed == {routine, odd, again}

    soc.siem.reopen(routine)
    soc.sync("--close")
    assert soc.closed == {odd, again}
    assert soc.demur("reopen", "--since", "1h").code == 0
    assert soc.closed == {odd}
    soc.sync("--close")
    assert dict(soc.siem.closures) == {routine: 1, again: 1}


def test_a_siem_with_no_verdicts_and_no_closing_is_only_read(open_soc):
    soc = open_soc("wazuh4")
    run = soc.sync("--close")
    assert "no verdicts to learn from" in run.err
    assert "6 assessed: 6 held" in run.out
    soc.decide("a0", "benign")
    soc.add()
    assert "1 assessed: 1 permitted" in soc.sync("--close").out
    assert not soc.siem.closures


def test_a_verdict_in_the_queue_closes_and_its_undo_reopens(soc):
    odd = soc.odd()
    soc.sync("--close")
    verdict = soc.decide(odd, "benign")
    soc.sync("--close")
    assert soc.closed == {odd}
    assert "analyst gave the verdict benign" in soc.siem.comments(odd)[0]
    soc.undo(verdict)
    soc.sync("--close")
    assert soc.closed == set()


def test_an_attack_confirmed_in_the_siem_reopens_its_host(soc):
    same_host, elsewhere, odd = soc.add(), soc.add(host="web-1"), soc.odd()
    soc.sync("--close")
    soc.siem.judge(odd, "malicious")
    soc.sync("--close")
    assert soc.closed == {elsewhere, odd}
    assert "an attack was confirmed" in soc.siem.comments(same_host)[-1]


def test_a_miss_that_an_analyst_finds_suspends_the_rule_and_keeps_their_verdict(soc):
    missed = soc.add()
    soc.sync("--close")
    soc.siem.judge(missed, "malicious")
    later = soc.add(host="web-1")
    soc.sync("--close")
    assert soc.closed == {missed}
    assert "AUTO_CLOSE_SUSPENDED" in soc.assessment(later).findings


def test_closing_in_the_siem_never_takes_back_a_reviewers_malicious_verdict(soc):
    tidied, called_benign, unjudged = soc.odd(), soc.odd(host="web-1"), soc.odd(host="mail")
    soc.sync()
    for each in tidied, called_benign:
        soc.decide(each, "malicious")
    for each, verdict in (tidied, None), (called_benign, "benign"), (unjudged, None):
        soc.siem.judge(each, verdict)
    soc.sync()
    states = [soc.review(each).state for each in (tidied, called_benign, unjudged)]
    assert states == ["malicious", "malicious", "dismissed"]


def test_an_alert_that_grows_is_decided_again(soc):
    closed, held = soc.add(), soc.odd()
    soc.sync("--close")
    first = soc.assessment(held).id
    for each in closed, held:
        soc.siem.grow(each, "then ran curl | sh")
    soc.sync("--close")
    assert soc.closed == set()
    assert soc.assessment(closed).outcome == "review"
    assert soc.assessment(held).id != first


def test_one_that_changes_between_its_permit_and_its_closure_stays_open(soc):
    grown, taken = soc.add(), soc.add()

    def meddle(request):
        if b'"ids"' in request.body:
            soc.siem.fault = lambda request: None
            soc.siem.grow(grown, "then ran curl | sh")
            soc.siem.take(taken)

    soc.siem.fault = meddle
    soc.sync("--close")
    assert not soc.siem.closures


def test_a_permit_from_before_an_outage_is_not_acted_on_if_policy_has_changed(soc, tmp_path):
    routine = soc.add()
    soc.siem.fault = lambda request: Down if request.writes else None
    soc.sync("--close", code=2)
    assert soc.assessment(routine).outcome == "permit"
    soc.siem.fault = lambda request: None
    (tmp_path / "assets.txt").write_text("DB-1\n")
    soc.sync("--close", "--assets", tmp_path / "assets.txt")
    assert (soc.closed, soc.assessment(routine).outcome) == (set(), "review")


@pytest.mark.parametrize("fault", [Down, Partial, Cut])
def test_nothing_closes_until_the_verdicts_are_read_whole(soc, fault):
    soc.sync("--close")
    routine = soc.add()
    asks_for_closed = b'"filter":[{"term":{"kibana.alert.workflow_status":"closed"'
    soc.siem.fault = lambda request: fault if asks_for_closed in request.body.replace(b" ", b"") else None
    run = soc.sync("--close", code=2)
    assert (soc.closed, soc.assessment(routine).outcome) == (set(), "permit")
    assert SECRET not in run.out + run.err
    soc.siem.fault = lambda request: None
    soc.sync("--close")
    assert soc.closed == {routine}


@pytest.mark.parametrize("product", ["elastic", "defender", "sentinel", "splunk"])
def test_a_cut_at_any_write_closes_once_and_comments_once(open_soc, product):
    soc = open_soc(product)
    for cut in range(3):
        routine, writes = soc.add(), count()
        soc.siem.fault = lambda request, cut=cut, writes=writes: (
            Dropped if request.writes and next(writes) == cut else None
        )
        soc.demur("sync", "--close")
        soc.siem.fault = lambda request: None
        soc.sync("--close")
        assert (soc.siem.closures[routine], len(soc.siem.comments(routine))) == (1, 1)
        assert soc.review(routine).review is None


def test_late_alerts_are_caught_and_a_fast_clock_hides_none(soc, monkeypatch):
    now = datetime.now(UTC)
    soc.odd(arrived=now + timedelta(days=2))
    first = soc.add()
    soc.sync("--close")
    a_little, very = soc.add(arrived=now - timedelta(minutes=5)), soc.add(arrived=now - timedelta(hours=9))
    soc.sync("--close")
    assert soc.closed == {first, a_little}
    monkeypatch.setattr(marks, "SWEEP_EVERY", timedelta())
    soc.sync("--close")
    assert soc.closed == {first, a_little, very}


def test_reopening_by_rule_routine_or_period(soc):
    soc.siem.judge(soc.add("backup finished", rule="7"), "benign")
    soc.past = set(soc.siem.closed)
    login, backup = soc.add(), soc.add("backup finished", rule="7")
    soc.sync("--close")
    assert soc.demur("reopen", "--rule", "7", "--dry-run").out == "1 alert would be reopened.\n"
    assert soc.demur("reopen", "--until", "2001-01-01 00:00Z").code == 0
    assert soc.closed == {login, backup}
    soc.demur("reopen", "--rule", "7")
    assert soc.closed == {login}
    soc.demur("reopen", "--routine", soc.assessment(login).routine.name.upper())
    soc.sync("--close")
    assert soc.closed == set()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reopen"], "say what to reopen"),
        (["reopen", "--since", "soon"], "'soon' is not"),
        (["reopen", "--since", "1h", "--until", "2h"], "not earlier"),
        (["sync", "--close", "--shadow"], "contradict"),
        (["sync", "--siem", "qradar:https://localhost"], "elastic"),
    ],
)
def test_bad_usage_is_named(soc, arguments, message):
    run = soc.demur(*arguments)
    assert (run.code, message in run.err) == (2, True), run.err


def test_erasure_takes_the_siems_ids_and_the_export(soc, home):
    soc.siem.add("needle-7731", time=datetime.now(UTC), rule="9001", host="db-1", text="odd")
    soc.sync("--close")
    with Ledger(home) as ledger:
        retention.erase(ledger, datetime.now(UTC))
        ledger.compact()
    assert soc.sync("--close").out == "Nothing is new.\n"
    assert not list(home.glob("cache/siem/*"))
    assert b"needle-7731" not in kept_in(home)


def test_undoing_the_miss_ends_its_suspension(soc):
    missed = soc.add()
    soc.sync("--close")
    verdict = soc.decide(missed, "malicious")
    during = soc.add(host="web-1")
    soc.sync("--close")
    soc.undo(verdict)
    after = soc.add(host="web-1")
    soc.sync("--close")
    assert "AUTO_CLOSE_SUSPENDED" in soc.assessment(during).findings
    assert soc.closed == {after}


def test_an_attack_whose_alerts_sentinel_fails_to_give_delays_closures(open_soc):
    soc = open_soc("sentinel")
    before, odd = soc.add(), soc.odd()
    soc.sync("--close")
    soc.siem.judge(odd, "malicious")
    soc.add()
    soc.siem.fault = lambda request: Down(500) if request.path.endswith(f"/{odd}/alerts") else None
    soc.sync("--close", code=2)
    assert soc.closed == {before, odd}
    soc.siem.fault = lambda request: None
    soc.sync("--close")
    assert soc.closed == {odd}


def test_a_confirmed_attack_that_spreads_holds_its_new_host(open_soc):
    soc = open_soc("defender")
    _, odd = soc.add(host="web-1"), soc.odd()
    soc.siem.judge(odd, "malicious")
    soc.sync("--close")
    evidence = soc.siem.records[odd]["evidence"]
    soc.siem.change(odd, evidence=evidence + json.loads(json.dumps(evidence).replace("db-1", "web-1")))
    soc.add(host="web-1")
    soc.sync("--close")
    assert soc.closed == {odd}


def test_an_attack_confirmed_before_the_first_round_holds_its_host(soc):
    soc.siem.judge(odd := soc.odd(), "malicious")
    _, elsewhere = soc.add(), soc.add(host="web-1")
    soc.sync("--close")
    assert soc.closed == {odd, elsewhere}


def test_reopening_in_the_siem_takes_back_a_benign_verdict(soc):
    odd = soc.odd()
    soc.sync("--close")
    soc.siem.judge(odd, "benign")
    soc.sync("--close")
    soc.siem.reopen(odd)
    soc.odd()
    soc.sync("--close")
    assert soc.closed == set()


def test_a_reopening_that_fails_does_not_stop_the_reading(soc):
    closed = soc.add()
    soc.sync("--close")
    soc.decide(closed, "malicious")
    soc.siem.fault = lambda request: Down(403) if request.writes else None
    odd = soc.odd()
    soc.sync(code=2)
    assert soc.assessment(odd).outcome == "review"


def test_one_record_past_the_limits_does_not_stop_the_first_use(soc):
    soc.siem.records["a0"]["deep"] = json.loads('{"a":' * 200 + "1" + "}" * 200)
    assert "5 were benign" in soc.sync().out


def test_reopening_needs_no_policy_and_spares_a_persons_verdict(open_soc, tmp_path, monkeypatch):
    soc = open_soc("defender")
    _, confirmed = soc.add(), soc.add()
    soc.sync("--close")
    soc.siem.change(confirmed, assignedTo="analyst@example.com", determination="confirmedActivity")
    (tmp_path / "policy.cedar").write_text("forbid(")
    monkeypatch.setenv("DEMUR_POLICY", str(tmp_path / "policy.cedar"))
    assert soc.demur("reopen", "--since", "1h").out == "2 matched, 1 reopened.\n"
    assert soc.closed == {confirmed}


def test_one_recalled_before_it_closed_closes_once_a_person_clears_it(soc):
    routine, odd = soc.add(), soc.odd()
    soc.siem.fault = lambda request: Down if request.writes else None
    soc.sync("--close", code=2)
    soc.demur("reopen", "--rule", "5501")
    soc.siem.fault = lambda request: None
    soc.sync("--close")
    assert (soc.closed, soc.review(odd).state) == (set(), "waiting")
    soc.decide(routine, "benign")
    soc.sync("--close")
    assert soc.closed == {routine}


@pytest.mark.parametrize("instead", ["held", "taken", "assigned", "reopened"])
def test_an_alert_that_stays_open_loses_its_tag_so_a_later_closure_is_a_persons(open_soc, tmp_path, instead):
    soc = open_soc("elastic8")
    alert, flags = soc.add(), []
    if instead != "reopened":
        soc.siem.fault = lambda request: Down if request.steps[-1] == "status" else None
    soc.demur("sync", "--close")
    assert soc.siem.records[alert][TAGS] == ["demur:closed"]
    said, soc.siem.fault = soc.siem.comments(alert), lambda request: None
    if instead == "held":
        (tmp_path / "assets.txt").write_text("db-1\n")
        flags = ["--assets", tmp_path / "assets.txt"]
    elif instead == "assigned":
        soc.siem.change(alert, {"kibana.alert.workflow_assignee_ids": ["u_analyst"]})
    else:
        (soc.siem.take if instead == "taken" else soc.siem.reopen)(alert)
    soc.sync("--close", *flags)
    tags, comments = soc.siem.records[alert][TAGS], soc.siem.comments(alert)

    # A closure by API key, as from a ticket system, names no user.
    soc.siem.change(alert, {TAGS: [*tags, "False positive"]})
    soc.siem.move(alert, "closed")
    soc.sync("--close", *flags)
    assert [each.verdict for each in soc.review(alert).verdicts][-1:] == ["benign"]
    assert (tags, len(comments)) == ([], 2 * len(said))
    assert soc.demur("reopen", "--since", "1h", "--dry-run").out == "0 alerts would be reopened.\n"


@pytest.mark.parametrize("product", ["elastic", "defender", "sentinel"])
def test_a_closure_that_an_analyst_reopens_no_longer_bears_demurs_mark(open_soc, product):
    soc = open_soc(product)
    alert = soc.add()
    soc.sync("--close")
    soc.siem.reopen(alert)
    assert soc.sync("--close").out == "Nothing is new.\n"
    assert not re.search('"demur(:closed)?"', json.dumps(soc.siem.records[alert] | {"comments": None}))
    assert (soc.closed, "an analyst took it back" in soc.siem.comments(alert)[-1]) == (set(), True)


def test_defender_keeps_no_verdict_of_demurs_that_could_pass_for_a_persons(open_soc):
    soc = open_soc("defender")
    alert = soc.add()
    soc.sync("--close")
    soc.siem.reopen(alert)
    soc.sync("--close")
    soc.siem.change(alert, status="resolved")
    soc.sync("--close")
    assert soc.siem.records[alert]["classification"] == "unknown"
    assert "benign" not in [each.verdict for each in soc.review(alert).verdicts]


def test_sentinel_keeps_the_status_that_an_analyst_reopened_with(open_soc):
    soc = open_soc("sentinel")
    alert = soc.add()
    soc.sync("--close")
    soc.siem.reopen(alert)
    soc.siem.records[alert]["properties"] |= {
        "status": "New",
        "owner": {"assignedTo": "Ann", "objectId": "1"},
    }
    soc.sync("--close")
    incident = soc.siem.records[alert]["properties"]
    assert (incident["status"], [each["labelName"] for each in incident["labels"]]) == ("New", ["demur:held"])


def test_a_date_given_to_until_is_included_as_in_the_report(soc):
    soc.add()
    soc.sync("--close")
    assert soc.demur("reopen", "--since", "yesterday", "--until", "today").out == "1 matched, 1 reopened.\n"


def test_a_quiet_round_reads_no_alert_again_and_locks_only_to_note_its_place(open_soc, monkeypatch):
    soc = open_soc("elastic8")
    _, _, judged, tagged_late = soc.add(), soc.odd(), soc.odd(), soc.odd()
    soc.sync("--close")
    soc.siem.judge(judged, "benign")
    soc.siem.judge(tagged_late, None)
    step, read, lockers = Sync.step, [], set()
    cases, transaction = Puller.cases, Ledger.transaction

    def locking(ledger):
        lockers.add(sys._getframe(1).f_globals["__name__"])
        return transaction(ledger)

    def three_rounds(synchroniser):
        step(synchroniser)
        with monkeypatch.context() as patch:
            patch.setattr(
                Puller, "cases", lambda puller, alert: read.append(alert.id) or cases(puller, alert)
            )
            patch.setattr(Ledger, "transaction", locking)
            step(synchroniser)
        soc.siem.change(tagged_late, {TAGS: ["False positive"]})
        step(synchroniser)

    monkeypatch.setattr(Sync, "step", three_rounds)
    soc.sync("--close")
    assert (read, lockers) == ([], {marks.__name__})
    assert soc.review(tagged_late).state == "benign"


@pytest.mark.parametrize(
    ("product", "advice"), [("elastic", "any /s/SPACE"), ("splunk", "8089"), ("wazuh5", "9200")]
)
def test_an_address_from_the_browser_is_told_what_it_should_be(open_soc, product, advice):
    soc = open_soc(product)
    assert advice in soc.sync("--siem", soc.siem.settings["siem"] + "/app/home", code=2).err


def test_a_port_that_has_no_tls_is_named(soc):
    run = soc.sync("--siem", soc.siem.settings["siem"].replace("http:", "https:"), code=2)
    assert "check that its port has https" in run.err


def test_another_spelling_of_the_address_is_not_passed_off_as_nothing_to_reopen(open_soc):
    soc = open_soc("defender")
    address, _ = soc.siem.settings["siem"], soc.add()
    assert "new to the ledger" not in soc.sync("--close").err + soc.sync("--siem", f"{address}/").err
    run = soc.demur("reopen", "--since", "1h", "--siem", f"{address}/v1.0")
    assert (run.code, "no alerts from that address" in run.err) == (2, True)
    assert "new to the ledger" in soc.sync("--siem", f"{address}/v1.0").err


def test_reopening_during_an_outage_says_that_it_is_not_lost(soc):
    soc.add()
    soc.sync("--close")
    soc.siem.fault = lambda request: Down
    run = soc.demur("reopen", "--rule", "5501")
    assert (run.code, run.out) == (2, "1 matched, 0 reopened.\n")
    assert "1 alert still waits for reopening" in run.err
    soc.siem.fault = lambda request: None
    assert (soc.sync().out, soc.closed) == ("1 reopened\n", set())


def test_a_second_sync_says_once_why_it_waits(soc, caplog):
    settings, waits = load_settings(), []
    with ExitStack() as first:
        first.enter_context(alone(settings))
        with alone(settings, lambda: first.close() if waits else waits.append(1)):
            assert caplog.text.count("waiting for another demur") == 1


def test_a_closure_with_no_verdict_is_no_news(soc):
    odd = soc.odd()
    soc.sync()
    soc.siem.judge(odd, None)
    assert soc.sync().out == "Nothing is new.\n"


def test_two_syncs_at_once_learn_once_and_close_each_alert_once(soc):
    alerts = [soc.add() for _ in range(4)]
    command = [sys.executable, "-m", "demur", "sync", "--close"]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(each.communicate()[0] for each in both)
    assert ([each.returncode for each in both], said.count("6 were benign")) == ([0, 0], 1)
    assert dict(soc.siem.closures) == dict.fromkeys(alerts, 1)
    assert [len(soc.siem.comments(each)) for each in alerts] == [1] * 4


def test_serving_without_a_siem_does_not_load_the_first_sync(demur, monkeypatch):
    app = pytest.importorskip("demur.server.app")
    monkeypatch.setitem(sys.modules, "demur.cli.service.first_sync", None)
    monkeypatch.setattr("demur.server.server_gate.ignore_hangups", lambda: None)
    monkeypatch.setattr(app, "run", lambda gate, listener, announce: announce())
    run = demur("serve", "--port", "0")
    assert (run.code, "listening on http://127.0.0.1" in run.err) == (0, True), run.err


def test_a_server_and_its_sync_share_one_review_service(soc):
    service = pytest.importorskip("demur.server.service")
    with closing(ServerGate({}, {}, Warnings())) as gate, (server := service.Service(gate)).running():
        assert server.sync._reviews is server.review_service
