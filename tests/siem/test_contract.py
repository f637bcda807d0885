"""What `interface.py` promises, asked of every connector."""

import html
import itertools
import json
import logging
import traceback
from base64 import b64encode
from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from demur.core.errors import InputError
from demur.core.findings import Code
from demur.kinds.alerts.history.reader import read_history
from demur.siem import http
from demur.siem.interface import CLOSED, Ground, RefusedError, SiemError, Status
from tests.siem.servers import SERVERS, Cut, Down, Dropped, Partial, Throttled
from tests.siem.servers.base import COOKIE, SECRET
from tests.siem.servers.microsoft import TOKEN
from tests.siem.sites import MINUTE, PAGE, START, WHY, WHY_NOT, Site, at_request, ids


def servers_that(**traits):
    names = [name for name, kind in SERVERS.items() if all(getattr(kind, k) == v for k, v in traits.items())]
    return pytest.mark.parametrize("site", names, indirect=True)


every, closing = servers_that(), servers_that(closes=True)


@pytest.fixture
def site(request, site_of):
    return site_of(SERVERS[request.param]())


def names(count):
    return [f"a{number:04}" for number in range(count)]


@every
def test_a_record_is_read_with_its_rule_time_and_host(site):
    site.add("a", user="backup", address="10.0.0.7")
    (alert,) = site.open()
    (case,) = site.reader.cases(alert.record)
    assert (case.rule.rpartition("/")[2], case.time, case.findings) == ("5710", START, ())
    assert [each.names for each in case.targets] == [("web-01",)]
    assert case.id == "a" or case.format == "wazuh-5"  # There it is a digest of the event and the rule.
    assert alert[:4] == (site.server.key("a"), Status.OPEN, START, site.get("a").revision)
    assert (alert.whole, alert.closed_by_demur, site.connector.can_close(alert)) == (
        True,
        False,
        site.server.closes,
    )


@every
def test_pages_are_oldest_first_from_the_given_time(site):
    order = names(3 * PAGE)[::-1]
    for number, name in sorted(enumerate(order), key=lambda pair: pair[0] * 7 % 11):
        site.add(name, time=START + number * MINUTE)
    assert len(list(site.connector.open_since(START))) > 1
    listed = site.open(START + 5 * MINUTE)
    assert ids(listed) == site.keys(*order[5:])
    assert [each.changed for each in listed] == [START + number * MINUTE for number in range(5, len(order))]


@every
def test_none_of_one_instant_is_passed_over_while_pages_are_closed(site):
    count = 6 * PAGE
    site.add(*names(count))
    site.add("later", time=START + MINUTE)
    by_key, seen = dict(zip(site.keys(*names(count)), names(count), strict=True)), []
    for page in site.connector.open_since(START):
        seen += ids(page)
        for alert in page[::2]:
            site.server.judge(by_key.get(alert.id, "later"), "benign")
    assert sorted(seen) == sorted([*by_key, *site.keys("later")])


@closing
def test_none_is_passed_over_when_analysts_close_others_between_requests(site):
    site.add(*names(6 * PAGE))
    victims = iter(names(8))

    def meddle(request):
        if name := next(victims, None):
            site.server.judge(name, "benign")

    site.server.fault = meddle
    assert set(ids(site.open())) >= set(site.keys(*names(6 * PAGE)[8:]))


@servers_that(knows_arrival=True)
def test_a_late_alert_is_listed_by_its_arrival(site):
    site.add("late", arrived=START + 90 * MINUTE)
    site.add("early")
    (alert,) = site.open(START + 60 * MINUTE)
    assert (alert.changed, site.reader.cases(alert.record)[0].time) == (START + 90 * MINUTE, START)


@servers_that(grows=True)
def test_a_grown_alert_is_listed_again_whether_open_or_closed(site):
    site.add("open", "closed", "quiet")
    site.server.judge("closed", None)
    before = {name: site.get(name).revision for name in ("open", "closed")}
    since = datetime.now(UTC)
    for name in before:
        site.server.grow(name, "and a shell was opened")
    for name, listed in ("open", site.open(since)), ("closed", site.closed(since)):
        assert {(each.id, each.revision) for each in listed} == {(name, site.get(name).revision)}
        assert site.get(name).revision != before[name]


@every
def test_reading_leaves_out_what_is_gone_and_takes_any_id(site):
    odd = "a/../b?c=d#e %2F\"' | delete `x` \\"
    site.add(odd, "gone")
    keys = site.keys(odd, "gone")
    site.server.delete("gone")
    assert ids(site.connector.read(keys)) == keys[:1]
    assert site.connector.read([]) == []
    if site.server.closes:
        assert (site.close(odd), site.server.closed) == (True, {odd})


@closing
def test_it_closes_and_reopens_with_one_comment_each_time(site):
    site.add("a", "b")
    revision = site.get("a").revision
    for turn in (1, 2):
        assert [site.close("a"), site.close("a")] == [True, True]
        closed = site.get("a")
        assert (closed.status, closed.closed_by_demur, closed.revision) == (Status.CLOSED, True, revision)
        assert (set(ids(site.closed(START + MINUTE))), ids(site.open())) == ({closed.id}, site.keys("b"))
        assert [site.reopen("a"), site.reopen("a")] == [True, True]
        held = site.get("a")
        assert (held.status, held.closed_by_demur, held.revision) == (Status.TAKEN, False, revision)
        assert (site.server.closed, site.server.closures) == (set(), {"a": turn})
    # Sentinel's comment on a reopening has one id for each incident.
    assert (
        site.server.comments("a")
        == [WHY, WHY_NOT, WHY, WHY_NOT][: 3 if site.server.product == "sentinel" else 4]
    )
    assert (site.reopen("b"), site.get("b").status, site.server.comments("b")) == (True, Status.OPEN, [])


@closing
@pytest.mark.parametrize("fault", [Down(), Dropped(), Partial()], ids=lambda fault: type(fault).__name__)
def test_after_a_cut_at_any_request_a_repeat_does_only_what_remains(site, fault):
    def through_a_cut(act, name, number):
        site.server.fault = at_request(number, fault)
        try:
            return act(name)
        except SiemError:
            site.server.fault = lambda request: None
            between = site.get(name)
            assert between.closed_by_demur == (between.status is Status.CLOSED)
            assert act == site.reopen or between.status is not Status.TAKEN
            assert act == site.reopen or between.closed_by_demur or not site.server.comments(name)
            assert act(name)
            return False
        finally:
            site.server.fault = lambda request: None

    for number in itertools.count():
        site.add(name := f"a{number}")
        uncut = through_a_cut(site.close, name, number)
        assert (name in site.server.closed, site.server.comments(name)) == (True, [WHY])
        uncut &= through_a_cut(site.reopen, name, number)
        assert (site.server.closed, site.server.closures[name]) == (set(), 1)
        assert (site.server.comments(name), site.get(name).status) == ([WHY, WHY_NOT], Status.TAKEN)
        if uncut:
            break
    assert number >= 2


@closing
def test_what_changed_since_it_was_read_is_not_closed(site):
    changes = {
        "taken": site.server.take,
        "judged": lambda name: site.server.judge(name, "malicious"),
        "grown": lambda name: site.server.grow(name, "and a shell was opened"),
        "deleted": site.server.delete,
    }
    for name, change in changes.items():
        site.add(name)
        alert = site.get(name)
        change(name)
        assert not site.connector.close(alert, Ground.ROUTINE, WHY), name
        assert site.server.comments(name) == []
    assert (site.server.closed, site.server.closures) == ({"judged"}, {})
    assert not site.get("judged").closed_by_demur


@servers_that(grows=True)
def test_what_grows_at_the_last_moment_is_not_left_closed(site):
    site.add("a")
    growths = ["and a shell was opened"]
    site.server.fault = lambda request: (
        site.server.grow("a", growths.pop()) if request.writes and growths else None
    )
    assert (site.close("a"), site.server.closed) == (False, set())


@closing
def test_a_persons_closure_is_never_claimed_or_undone(site):
    site.add("theirs", "again")
    site.close("again")
    site.server.reopen("again")
    for name in ("theirs", "again"):
        site.server.judge(name, "malicious")
        assert (site.get(name).closed_by_demur, site.close(name), site.reopen(name)) == (False, False, False)
    assert (site.server.closed, site.server.comments("theirs")) == ({"theirs", "again"}, [])


@closing
def test_what_a_person_took_or_reopened_is_theirs(site):
    site.add("taken", "ours", "theirs")
    site.server.take("taken")
    site.close("ours")
    site.server.judge("theirs", "benign")
    site.server.reopen("ours")
    site.server.reopen("theirs")
    # A Sentinel incident keeps no trace of a person's closure.
    theirs = Status.OPEN if site.server.product == "sentinel" else Status.TAKEN
    expected = dict(
        zip(site.keys("taken", "ours", "theirs"), [Status.TAKEN, Status.TAKEN, theirs], strict=True)
    )
    assert {each.id: each.status for each in site.open()} == expected


@closing
def test_closed_records_are_a_history_of_peoples_verdicts_alone(site, tmp_path):
    for name in ("benign", "malicious", "unsure", "ours", "approved", "recalled", "overruled", "missed"):
        site.add(name, host=name)
    for name in ("ours", "recalled", "overruled", "missed"):
        site.close(name)
    site.connector.close(site.get("approved"), Ground.APPROVED, WHY)
    site.reopen("recalled")
    site.server.reopen("overruled")
    malicious = {"benign": False, "malicious": True, "recalled": False, "overruled": False, "missed": True}
    for name, verdict in malicious.items():
        site.server.judge(name, "malicious" if verdict else "benign")
    site.server.judge("unsure", None)
    path = tmp_path / "history.jsonl"
    path.write_text("".join(f"{json.dumps(each.record)}\n" for each in site.closed(START + MINUTE)))
    history = read_history(path, site.reader)
    assert {each.case.targets[0].names[0]: each.malicious for each in history.precedents} == malicious
    assert history.left_out.total() == 3


@closing
def test_judges_see_the_same_evidence_after_triage(site):
    def shown():
        (case,) = site.reader.cases(site.get("a").record)
        return {item for item in case.evidence if not item.volatile or item.origin == "untrusted"}

    site.add("a", user="backup", address="10.0.0.7")
    before, revision = shown(), site.get("a").revision
    for step in (site.close, site.reopen, site.server.take, lambda name: site.server.judge(name, "benign")):
        step("a")
        assert (shown(), site.get("a").revision) == (before, revision)


@closing
def test_a_comment_stays_text(site):
    text = f"{CLOSED}: <img src=x> [a](https://example.test) *b* `c` &amp; !{{lens}}"
    site.add("a")
    site.close("a", f"{text}\n# d")
    (sent,) = site.server.comments("a")
    if site.server.product == "elastic":
        sent = MarkdownIt().renderInline(sent)
    if site.server.product in ("elastic", "sentinel"):
        assert "<" not in sent
        sent = html.unescape(sent)
    assert sent == f"{text} # d"


@every
@pytest.mark.parametrize("fault", [Down(), Cut(), Partial()], ids=lambda fault: type(fault).__name__)
def test_an_incomplete_answer_is_never_passed_off_as_the_whole(site, fault):
    site.add("a", "b")
    site.open()
    for call in (site.open, lambda: site.connector.read(site.keys("a", "b"))):
        site.server.fault, start = lambda request: None, site.server.requests
        assert len(call()) == 2
        for number in range(site.server.requests - start):
            counter = itertools.count()
            site.server.fault = lambda request, n=number, counter=counter: (
                fault if next(counter) >= n else None
            )
            with pytest.raises(SiemError) as raised:
                call()
            assert not isinstance(raised.value, RefusedError)


@every
def test_a_passing_fault_is_ridden_out(site):
    site.add("a")
    faults = itertools.cycle([Down(), None, Dropped(), None, Throttled(0), None])
    site.server.fault = lambda request: next(faults) if request.steps[-1] != "token" else None
    assert [ids(site.open()) for _ in range(3)] == [site.keys("a")] * 3


@every
def test_nothing_is_sent_until_a_long_pause_has_passed(site):
    site.add("a")
    site.open()
    site.server.fault, before = lambda request: Throttled(3600), site.server.requests
    for call in (site.open, site.closed, lambda: site.get("a")):
        with pytest.raises(SiemError, match=r"another 3\d{3} s"):
            call()
    assert site.server.requests == before + 1


@every
@pytest.mark.parametrize(
    "poison", ["[" * 5000 + "]" * 5000, '"x", "extra": "y"', "9" * 5000], ids=["deep", "repeated", "long"]
)
def test_one_hostile_record_spoils_no_other(site, poison):
    site.add("a", "c")
    site.add("b", text="MARK")
    site.server.rewrite = lambda content: content.replace(b'"MARK"', f'"", "extra": {poison}'.encode())
    alerts = {each.id: each for each in site.open()}
    hostile = alerts.pop(site.server.key("b"))
    assert [site.reader.cases(each.record)[0].findings for each in alerts.values()] == [(), ()]
    if poison.startswith("["):
        with pytest.raises(InputError, match="deeper"):
            site.reader.cases(hostile.record)
    elif "extra" in poison:
        assert site.reader.cases(hostile.record)[0].findings[0].code is Code.AMBIGUOUS_RECORD
    else:
        assert poison in [item.value for item in site.reader.cases(hostile.record)[0].evidence]


@every
def test_a_page_over_the_size_limit_is_asked_for_in_smaller_ones(site, monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY", 8000)
    for number, name in enumerate(names(PAGE)):
        site.add(name, time=START + number * MINUTE, text="x" * 500)
    assert ids(site.open()) == site.keys(*names(PAGE))


@every
def test_no_log_or_error_holds_a_credential_or_evidence(site, caplog):
    caplog.set_level(logging.DEBUG)
    site.add("a", text="EVIDENCE")
    alert, said = site.get("a"), []
    wrong = Site(site.server, siem_credential=f"{site.server.credential}0")
    with pytest.raises(SiemError, match=r"401.*DEMUR_SIEM_CREDENTIAL"):
        wrong.open()
    wrong.connector.disconnect()
    for fault in (Down(302), Down(400), Down(401), Down(403), Down(500), Throttled(0), Cut(), Dropped()):
        site.server.fault = lambda request, fault=fault: fault
        for call in (site.open, lambda: site.connector.close(alert, Ground.ROUTINE, WHY)):
            with pytest.raises(SiemError) as raised:
                call()
            said += traceback.format_exception(raised.value)
    assert "HTTP Request" in caplog.text
    text = "".join([*said, caplog.text])
    basic = b64encode(site.server.credential.encode()).decode()
    assert [each for each in (SECRET, TOKEN, COOKIE, basic, "EVIDENCE") if each in text] == []
