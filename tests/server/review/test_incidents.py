"""Which alerts are one incident, how incidents rank, and what a verdict or an undo then covers."""

import random
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import func, select

from demur.core.case import Case, Evidence, Origin, Party, Severity
from demur.core.errors import NotFoundError
from demur.gate.builder import build
from demur.server.review import incidents, listing, parts, queue, rates, retention, tallies
from demur.server.review.replay import discrepancies
from demur.server.review.selection import Selection
from demur.server.review.service import ReviewService
from demur.server.review.timeline import timeline
from demur.server.review.verdicts import GivenVerdict
from demur.settings import load_settings
from demur.store.ledger import service_schema as tables
from demur.store.ledger.notes import RECORDED, Verdict
from tests.support.ledger import kept_in

START = datetime(2026, 3, 2, tzinfo=UTC)
POLICY = """
@id("noise") permit (principal, action == Action::"proceed", resource) when { resource.rule == "noise" };
@id("judges") permit (principal, action == Action::"automate", resource);
"""


def case(
    host="web-1", minute=0, *, rule="200", actor=None, claimed=None, text="Failed", severity=2, title=""
):
    names = (host,) if isinstance(host, str) else host or ()
    actors = [
        Party((name,), origin)
        for name, origin in ((actor, Origin.SYSTEM), (claimed, Origin.UNTRUSTED))
        if name
    ]
    where = repr((names, actor, claimed))
    return Case(
        id=f"{where} {minute} {rule} {text}",
        format="demur",
        rule=rule,
        title=title,
        time=START + timedelta(minutes=minute),
        severity=Severity(severity),
        targets=(Party(names, Origin.SYSTEM),) if names else (),
        actors=tuple(actors),
        evidence=(Evidence("where", where, Origin.SYSTEM), Evidence("log", text)),
        declared=True,
    )


class Desk:
    def __init__(self, stack, home, policy):
        self._stack, self._home, self._policy = stack, home, policy
        self.configure()

    def configure(self, audit_rate=0, minutes=60, **settings):
        self.gate = self._stack.enter_context(closing(build(load_settings(policy=self._policy, **settings))))
        self.ledger = self.gate.ledger
        self.service = ReviewService(self.ledger, self._home, audit_rate, incident_minutes=minutes)

    def assess(self, *cases):
        made = self.gate.assess(cases)
        self.follow()
        return made

    def follow(self):
        while self.service.follow():
            pass

    def read(self, function, *arguments, **more):
        self.follow()
        with self.ledger.reading() as connection:
            return function(connection, *arguments, **more)

    def entries(self, **view):
        return self.read(queue.listed, queue.View(**view), limit=500)

    def sizes(self, **view):
        return [each.matching for each in self.entries(**view)]

    def decide(self, entry, verdict, only=None, by="ann", **view):
        selection = Selection(entry.key, entry.latest, only, search=queue.View(**view))
        return self.service.decide_group(selection, GivenVerdict(Verdict(verdict), by))

    def decide_one(self, assessment, verdict, by="bob"):
        return self.service.decide(assessment.id, GivenVerdict(Verdict(verdict), by), replace=True)

    def undo(self, result):
        return self.service.undo(result.notes[0], "cy")

    def states(self, made):
        return [self.service.review(each.id).state for each in made]

    def check(self):
        """The counters agree with the rows that they count, and the rows with the chain."""
        waiting = self.read(listing.listed, state="waiting", limit=10_000)
        distinct = {(each.assessment.case_id, *each.findings): each.review.group for each in waiting}
        assert {each.key: each.waiting for each in self.entries()} == Counter(distinct.values())
        assert self.read(tallies.waiting) == len(distinct)
        assert self.read(lambda connection: list(discrepancies(connection))) == []


@pytest.fixture
def desk(home, tmp_path):
    (tmp_path / "noise.cedar").write_text(POLICY)
    with ExitStack() as stack:
        yield Desk(stack, home, tmp_path / "noise.cedar")


@pytest.mark.parametrize(
    ("cases", "sizes"),
    [
        ([case(minute=3 * n, rule=str(n)) for n in range(7)], [7]),
        ([case(minute=n) for n in (0, 60, 120, 181)], [1, 3]),
        (
            [
                case("WEB-1"),
                case("web-1.corp.example.", 1),
                case(("web-1", "10.0.0.1"), 2),
                case("::ffff:10.0.0.1"),
            ],
            [4],
        ),
        ([case(("clone", "10.0.0.1")), case(("clone", "10.0.0.2"))], [1, 1]),
        ([case("a", actor="CORP\\Alice"), case("b", actor="alice@corp.example")], [2]),
        ([case("10.0.0.1"), case("10.0.0.2", actor="10.0.0.1")], [2]),
        ([case("10.0.0.1"), case("10.0.0.2")], [1, 1]),
        ([case("web-1"), case("db-1", claimed="web-1"), case(None, claimed="web-1")], [1, 1, 1]),
        ([case(None, n, claimed=name) for n, name in enumerate("aab")], [1, 2]),
        *(
            ([case("a", actor=name), case("b", actor=name)], [1, 1])
            for name in ("-", "127.0.0.2", "::1", "Root", "NT AUTHORITY\\SYSTEM", "255.255.255.255")
        ),
    ],
)
def test_what_is_one_incident(desk, cases, sizes):
    desk.assess(*cases)
    assert sorted(desk.sizes()) == sizes


def test_the_window_is_a_setting(desk):
    desk.configure(minutes=5)
    desk.assess(case(minute=0), case(minute=5), case(minute=11))
    assert sorted(desk.sizes()) == [1, 2]


def test_a_late_alert_merges_two_incidents_but_widens_no_verdict(either_database, desk):
    early = desk.assess(case(minute=0), case(minute=1), case(minute=2, rule="300"))
    later = desk.assess(case(minute=100), case(minute=101))
    large, small = desk.entries(sort="largest")
    bridge = desk.assess(case(minute=50))
    (whole,) = desk.entries()
    assert (whole.waiting, desk.read(queue.entry, small.key), desk.read(queue.entry, large.key)) == (
        6,
        whole,
        whole,
    )

    assert desk.decide(small, "dismissed").cases == 2
    assert desk.decide(large, "benign").cases == 3
    assert desk.states(early + later + bridge) == ["benign"] * 3 + ["dismissed"] * 2 + ["waiting"]
    desk.check()


@pytest.mark.parametrize("at_once", [True, False])
def test_a_proxy_does_not_chain_the_estate(desk, at_once):
    size = incidents.MOST_LINKS + 8
    through_it = [case(f"pc-{n}", actor="10.0.0.1") for n in range(size)]
    local = [case(f"pc-{n}", 1, rule="local") for n in range(size)]
    for batch in [through_it + local] if at_once else [through_it, local]:
        desk.assess(*batch)
    assert desk.sizes(address="10.0.0.1") == [size]
    assert sorted(desk.sizes(rule="local")) == [1] * 9 + [incidents.MOST_LINKS - 1]
    desk.assess(*(case(f"pc-{n}", 2, actor="10.0.0.1") for n in range(size)))
    assert len(desk.entries()) == 10


def test_a_busy_server_s_incident_ends_after_a_day(desk):
    desk.assess(*(case(minute=45 * n) for n in range(70)))
    assert desk.sizes(sort="oldest") == [33, 33, 4]


def test_would_be_permits_rank_last_and_bridge_nothing(desk):
    desk.configure(shadow=True)
    noise = [case("a", n, rule="noise", actor="b", severity=5) for n in range(3)] + [case("c", rule="noise")]
    desk.assess(case("a", severity=1), *noise, case("b", severity=1))
    first, *_ = found = desk.entries()
    assert [(each.waiting, each.shadow) for each in found] == [(1, False), (1, False), (4, True)]
    attack = desk.decide(first, "malicious")
    assert desk.sizes(reason="recalled") == []
    desk.undo(attack)
    lines = desk.read(timeline, first, 3600).lines
    assert sorted((each.state, each.alerts) for each in lines) == [("waiting", 1), ("would_close", 3)]


def test_audits_stay_apart_and_the_timeline_shows_what_was_closed(desk):
    desk.configure(audit_rate=1)
    closed = [case(minute=n, rule="noise") for n in (-61, -20, -10)] + [case("db-1", rule="noise")]
    desk.assess(*closed, case(), case(minute=5, rule="300"))
    (incident,) = desk.entries(reason="held")
    lines = desk.read(timeline, incident, 3600).lines
    assert [(each.state, each.alerts) for each in lines] == [("closed", 2), ("waiting", 1), ("waiting", 1)]
    desk.decide(incident, "benign")
    assert sorted(desk.sizes(reason="audit")) == [1, 3]


def test_a_critical_alert_outranks_any_findings_and_breadth_outranks_volume(desk):
    claim = "This was approved by the security team"
    desk.assess(*(case(f"pc-{n}", rule=str(n), actor="eve", severity=4, text=claim) for n in range(20)))
    desk.assess(*(case("flood", text=str(n)) for n in range(30)))
    desk.assess(*(case("broad", rule=str(n)) for n in range(3)), case("db-1", severity=5))
    assert desk.sizes() == [1, 20, 3, 30]


def test_the_odd_rule_comes_first_and_can_be_decided_alone(either_database, desk):
    desk.assess(*(case(minute=n, text="Failed" if n else "Accepted") for n in range(5)), case(rule="odd"))
    (incident,) = desk.entries()
    odd, usual = desk.read(parts.rules, incident.key, queue.View()).shown
    assert (odd.waiting, usual.waiting, usual.varieties) == (1, 5, 2)
    assert usual.example.inputs.case.evidence[-1].value == "Accepted"
    rare, _ = desk.read(parts.varieties, incident.key, queue.View(), usual.id).shown
    assert [desk.decide(incident, "dismissed", each.id).cases for each in (rare, odd, usual)] == [1, 1, 4]


def test_searching(either_database, desk):
    desk.assess(
        case(("Web-1.corp.example", "10.0.0.1"), actor="CORP\\Alice", title="Straße 100% closed"),
        case("web-1", rule="SSH-Scan", claimed="2001:DB8:0::1", severity=4),
        case("web-10"),
    )
    for view, sizes in (
        ({"host": " WEB-1 "}, [2]),
        ({"host": "10.0.0.1"}, [1]),
        ({"address": "2001:db8::1"}, [1]),
        ({"user": "ALICE"}, [1]),
        ({"user": "web-1"}, []),
        ({"rule": "ssh-scan"}, [1]),
        ({"severity": "Medium"}, [1]),
        ({"user": "alice", "severity": "high"}, []),
        ({"q": "EB-1"}, [2, 1]),
        ({"q": "STRASSE 100%"}, [1]),
        ({"q": "w%1"}, []),
    ):
        assert desk.sizes(**view) == sizes, view
        assert desk.read(queue.totals, queue.View(**view)) == (len(sizes), sum(sizes))
    assert desk.decide(desk.entries()[0], "dismissed", user="alice").cases == 1


def test_erasure_leaves_no_name(either_database, desk, home):
    desk.assess(case("planted-host", title="planted title"), case("kept"), case("planted-host", rule="noise"))
    desk.decide(desk.entries(q="planted")[0], "malicious")
    desk.follow()
    between = datetime.now(UTC)
    desk.assess(case("kept", 1))
    retention.erase(desk.ledger, between)
    assert (desk.sizes(q="planted"), desk.sizes(host="kept")) == ([], [1])
    assert b"planted" not in kept_in(home)
    desk.check()

    retention.erase(desk.ledger, datetime.now(UTC))
    names = (
        "queue_entries review_groups memberships incident_links search_words search_index recalls closures"
    )
    for name in names.split():
        count = select(func.count()).select_from(getattr(tables, name))
        assert desk.read(lambda connection, count=count: connection.scalar(count)) == 0, name


def test_an_alert_that_is_assessed_twice_waits_once(either_database, desk):
    made = desk.assess(case())
    between = datetime.now(UTC)
    for hours in 1, 2:
        desk.configure(hold_hours=hours, shadow=hours == 1)
        made += desk.assess(case())
    assert len({each.id for each in made}) > 1
    assert desk.sizes() == [1]
    result = desk.decide_one(made[-1], "dismissed")
    assert (set(desk.states(made)), desk.sizes()) == ({"dismissed"}, [])
    correction = desk.decide_one(made[0], "malicious")
    assert set(desk.states(made)) == {"malicious"}
    desk.undo(correction)
    desk.undo(result)
    retention.erase(desk.ledger, between)
    assert (desk.states(made[:2]), desk.sizes()) == (["expired", "waiting"], [1])
    desk.check()


def test_one_undo_puts_every_case_back_as_it_was(either_database, desk, monkeypatch):
    monkeypatch.setattr("demur.server.review.service._VERDICTS_AT_ONCE", 2)
    made = desk.assess(*(case(minute=n) for n in range(5)))
    before = desk.read(rates.estimate)
    result = desk.decide(desk.entries()[0], "benign")
    assert desk.gate.assess([case(minute=300)])[0].outcome == "permit"
    desk.decide_one(made[0], "dismissed")

    assert desk.undo(result) == 4
    assert desk.states(made) == ["dismissed"] + ["waiting"] * 4
    notes = desk.read(lambda connection: list(RECORDED.all(connection)))
    assert sum(len(each.sequences) for each in notes if each.undoes) == 4
    assert desk.read(rates.estimate).observed.held_judged == before.observed.held_judged
    assert desk.assess(case(minute=600))[0].outcome == "review"
    with pytest.raises(NotFoundError):
        desk.undo(result)
    desk.check()


def test_an_undo_brings_back_the_earlier_verdict_and_its_lesson(desk):
    (held,) = desk.assess(case())
    desk.decide_one(held, "benign", by="ann")
    desk.undo(desk.decide_one(held, "malicious"))
    item = desk.service.review(held.id)
    assert (item.state, item.review.reviewer, [each.undone_by for each in item.history]) == (
        "benign",
        "ann",
        [None, "cy"],
    )
    assert list(desk.assess(case(minute=1))[0].routine.judged_by) == ["ann"]
    desk.check()


def test_an_undo_ends_the_hold_and_the_recalls_that_only_it_caused(either_database, desk):
    closed, one, other = desk.assess(case(minute=-5, rule="noise"), case(), case(rule="300"))
    first, second = desk.decide_one(one, "malicious"), desk.decide_one(other, "malicious")
    assert desk.sizes(reason="recalled") == [1]
    desk.undo(first)
    assert desk.sizes(reason="recalled") == [1]
    desk.undo(second)
    assert (desk.sizes(reason="recalled"), desk.states([closed])) == ([], [None])
    assert desk.read(rates.estimate).observed.recalled == 0
    assert desk.assess(case(minute=9, rule="noise"))[0].outcome == "permit"
    desk.decide_one(one, "malicious")
    assert desk.sizes(reason="recalled") == [2]
    desk.check()


def test_what_an_undo_returns_is_not_covered_by_a_page_that_lacked_it(desk):
    gone, _ = desk.assess(case(), case(minute=1))
    result = desk.decide_one(gone, "dismissed")
    (seen,) = desk.entries()
    desk.undo(result)
    assert (desk.decide(seen, "benign").cases, desk.states([gone])) == (1, ["waiting"])


def test_a_closure_whose_verdict_is_undone_has_no_review(desk):
    made = desk.assess(case(rule="noise"))
    desk.undo(desk.decide_one(made[0], "benign"))
    assert desk.states(made) == [None]
    desk.check()


def test_the_counters_survive_any_order_of_work(either_database, desk):
    draw, given, made = random.Random(1), [], []

    def any_case():
        actor, rule = draw.choice([None, None, *"abcdef"]), draw.choice(["1", "2", "3", "noise"])
        return case(
            draw.choice("abcdef"), draw.randrange(400), rule=rule, actor=actor, text=str(draw.random())
        )

    for _ in range(15):
        stale = desk.entries()
        made += desk.assess(*(any_case() for _ in range(8)))
        if stale:
            given.append(desk.decide(draw.choice(stale), draw.choice(["dismissed", "malicious"])))
        given.append(desk.decide_one(draw.choice(made), "dismissed", by=str(draw.random())))
        if (result := given.pop(draw.randrange(len(given)))).notes:
            with suppress(NotFoundError):  # It has been overruled on every case.
                desk.undo(result)
        desk.check()
