from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import func, select

from demur.judges.measure.intervals import Rate
from demur.server.report import counters, document, follower
from demur.server.review import follower as queue_follower
from demur.server.review import rates
from demur.store.ledger import report_schema


def test_alerts_are_counted_on_the_day_they_happened(either_database, soc, monkeypatch):
    monkeypatch.setattr(follower, "STRIDE", 7)
    soc.closes(12, day=5)
    soc.holds(3, day=5, rule="200")
    soc.report()
    soc.closes(5, day=6)
    found = soc.report()
    assert {day.day: (each.closed, each.alerts["held"]) for day, each in found.by_day.items()} == {
        5: (12, 3),
        6: (5, 0),
    }
    assert [(rule.name, each.total) for rule, each in found.headline.by_rule] == [("100", 17), ("200", 3)]
    assert found.headline.whole.work_saved == 17 / 20


def test_a_time_that_cannot_be_true_counts_on_the_day_of_the_decision(soc):
    soc.assess([soc.record(timestamp=f"{year}-01-01T00:00:00Z") for year in (1970, 2999)])
    assert list(soc.report().by_day) == [datetime.now(UTC).date()]


def test_two_readers_count_nothing_twice(soc, monkeypatch):
    soc.says("malicious", *soc.closes(3))
    read = follower.each_assessment

    def overtaken(*arguments):
        monkeypatch.setattr(follower, "each_assessment", read)
        follower.follow(soc.ledger)
        return read(*arguments)

    monkeypatch.setattr(follower, "each_assessment", overtaken)
    whole = soc.report().headline.whole
    assert (whole.total, whole.missed) == (3, 3)


@pytest.mark.parametrize("head_start", ["none", "report", "queue"])
def test_the_report_rides_with_the_queue_and_counts_each_alert_once(
    either_database, soc, monkeypatch, head_start
):
    monkeypatch.setattr(queue_follower, "STRIDE", 2)
    soc.closes(3)
    if head_start == "report":
        follower.follow(soc.ledger)
    if head_start == "queue":  # As in a ledger from before there was a report.
        with monkeypatch.context() as patch:
            patch.setattr(follower.Passenger, "save", lambda *_: True)
            queue_follower.follow(soc.ledger, 0, 3600)
    soc.closes(20)
    soc.holds(4)
    while queue_follower.follow(soc.ledger, 0, 3600):
        pass
    with soc.ledger.reading() as connection:
        counted = connection.scalar(select(func.sum(report_schema.report_counts.c.alerts)))
    assert counted == (None if head_start == "queue" else 27)
    whole = soc.report().headline.whole
    assert (whole.total, whole.closed) == (27, 23)


def test_only_the_verdict_in_force_is_counted(either_database, soc):
    closed, held = soc.closes(2), soc.holds(2)

    def seen():
        whole = soc.report().headline.whole
        return whole.missed, whole.malicious["held"], whole.judged.total()

    soc.says("malicious", closed[0], *held)
    assert seen() == (1, 2, 3)
    soc.says("benign", closed[0])
    soc.says("dismissed", held[0])
    assert seen() == (0, 1, 2)


def test_work_saved_is_the_overviews_while_recalled_closures_wait(either_database, soc):
    recalled, _ = soc.closes(3), soc.closes(4, host="db-1")
    soc.report()
    soc.says("malicious", *soc.holds())
    for verdict in None, "dismissed", "benign":
        if verdict:
            soc.says(verdict, recalled[0])
        with soc.reviews.reading() as connection:
            on_the_overview = rates.estimate(connection).work_saved
        assert soc.report().headline.whole.work_saved == on_the_overview == 4 / 8


def test_audits_bound_the_whole_each_day_and_each_rule(start_soc):
    soc = start_soc(audit_rate=1)
    first, second = soc.closes(6, day=5), soc.closes(4, day=6, rule="101")
    assert "unmeasured" in " ".join(document.summary(soc.report().headline))
    soc.says("benign", *first, *second[1:])
    soc.says("malicious", second[0])
    found = soc.report()
    parts = [found.headline.whole, *found.by_day.values(), *(each for _, each in found.headline.by_rule)]
    exact = [Rate(*each).upper_bound(0.975) for each in [(1, 10), (0, 6), (1, 4), (0, 6), (1, 4)]]
    assert [each.bound for each in parts] == pytest.approx(exact)


def test_shadow_mode_is_measured_by_its_verdicts_and_saves_nothing(start_soc, words):
    soc = start_soc(shadow=True)
    would = soc.closes(12)
    soc.holds(3)
    soc.says("benign", *would[:9])
    soc.says("malicious", would[9])
    found = soc.report()
    assert found.headline.whole.work_saved == found.headline.whole.missed == 0
    page = words(document.body(found))
    assert "it would have closed 12 of 15 alerts" in page
    assert "judged 10 of those and found 1 attack: at most 44.6%" in page
    assert "Work saved" not in page


@pytest.mark.parametrize("counted_first", [True, False])
def test_names_go_with_erasure_and_the_totals_stay(either_database, soc, counted_first):
    soc.says("malicious", *soc.holds(1, rule="4242", host="secret-host", title="secret title"))
    soc.closes(4, rule="4242", host="secret-db", title="secret title")
    if counted_first:
        soc.report()
    before = datetime.now(UTC)
    soc.closes(2, rule="7", host="other")
    soc.ledger.erase(before)
    with soc.ledger.transaction() as transaction:
        counters.forget(transaction.connection)
    head = soc.report().headline
    assert (head.whole.total, head.whole.malicious["held"]) == (7, 1)
    assert [rule.name for rule, _ in head.by_rule] == ["7"]
    tables = [table for name, table in vars(report_schema).items() if name.startswith("report_")]
    with soc.ledger.reading() as connection:
        stored = str([connection.execute(select(table)).all() for table in tables])
    assert "other" in stored
    assert not any(name in stored for name in ("secret", "'4242'", counters._digest("wazuh", "4242")))


def test_names_read_just_before_an_erasure_are_not_written_after_it(soc, monkeypatch):
    soc.closes(2)
    transaction = soc.ledger.transaction

    def erased_meanwhile():
        monkeypatch.undo()
        soc.ledger.erase(datetime.now(UTC) + timedelta(seconds=1))
        return transaction()

    monkeypatch.setattr(soc.ledger, "transaction", erased_meanwhile)
    head = soc.report(date(2026, 1, 1)).headline
    assert (head.whole.total, head.by_rule) == (2, [])
