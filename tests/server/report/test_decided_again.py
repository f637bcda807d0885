from datetime import UTC, datetime

import pytest

from demur.judges.measure.intervals import Rate
from demur.server.report import counters, document, follower
from demur.server.review import follower as queue_follower


@pytest.fixture
def strict(start_soc, tmp_path):
    """Shares the ledger, and holds everything."""
    (policy := tmp_path / "strict.cedar").write_text(
        '@id("none") permit (principal, action == Action::"proceed", resource) when { false };'
    )
    return lambda: start_soc(policy=policy)


def fates(counter):
    return dict(+counter)


@pytest.mark.parametrize("counted_between", [True, False])
@pytest.mark.parametrize("passenger", [True, False])
def test_leaving_shadow_mode_counts_each_alert_once(either_database, start_soc, counted_between, passenger):
    shadow, live = start_soc(shadow=True), start_soc()
    records = [live.record(), live.record(), live.record(level=12)]
    for soc in shadow, live:
        soc.assess(records)
        if counted_between or soc is live:
            while queue_follower.follow(soc.ledger, 0, 3600) if passenger else follower.follow(soc.ledger):
                pass
    found = live.report()
    assert fates(found.headline.whole.alerts) == {"closed": 2, "held": 1}
    assert (found.proposals[0].refused.alerts, found.proposals[0].refused.held) == (3, 1)


def test_an_alert_that_grows_counts_by_its_latest_decision(soc):
    record = soc.record()
    for level, fate in (5, "closed"), (12, "held"), (6, "closed"):
        soc.assess([record | {"rule": record["rule"] | {"level": level}}])
        assert fates(soc.report().headline.whole.alerts) == {fate: 1}


def test_alerts_that_share_an_id_are_told_apart(either_database, soc, strict):
    records = [soc.record(id="1", day=day, rule=rule) for day in (5, 6) for rule in ("100", "101")]
    soc.assess(records)
    soc.report()
    strict().assess(records[:1])
    assert fates(soc.report().headline.whole.alerts) == {"closed": 3, "held": 1}


def test_no_earlier_decision_is_read_for_a_new_or_a_crowded_id(soc, monkeypatch):
    monkeypatch.setattr("demur.server.report.decisions.MOST_OF_ONE_ID", 3)
    soc.assess([soc.record(id="1", day=day) for day in (1, 2, 3)])
    soc.report()
    soc.assess([soc.record(id="1", day=4), soc.record()])
    each_assessment, read = follower.each_assessment, []
    monkeypatch.setattr(
        follower, "each_assessment", lambda on, at: read.extend(at) or each_assessment(on, at)
    )
    assert (soc.report().headline.whole.total, len(read)) == (5, 2)


@pytest.mark.parametrize("judged_first", [True, False])
@pytest.mark.parametrize("fate", ["closed", "shadowed"])
def test_a_miss_outlasts_its_decision(either_database, start_soc, strict, words, fate, judged_first):
    soc = start_soc(shadow=fate == "shadowed")
    records = [soc.record()]
    [first] = soc.assess(records)
    if judged_first:
        soc.says("malicious", first)
        soc.report()
    soc.says("malicious", first, *strict().assess(records))
    found = soc.report()
    whole = found.headline.whole
    assert (fates(whole.alerts), fates(whole.malicious)) == ({"held": 1}, {fate: 1})
    assert "1 attack" in words(document.body(found))


def test_a_verdict_follows_its_alert_and_can_be_corrected(either_database, soc, strict):
    records = [soc.record(), soc.record()]
    first, _ = strict().assess(records)
    soc.says("benign", first)
    soc.report()
    soc.assess(records)
    whole = soc.report().headline.whole
    assert (fates(whole.judged), whole.work_saved) == ({"closed": 1}, 1 / 2)
    soc.says("malicious", first)
    whole = soc.report().headline.whole
    assert (whole.missed, whole.judged.total()) == (1, 1)


def test_an_alert_that_is_audited_twice_is_one_audit(start_soc):
    soc = start_soc(audit_rate=1)
    records = [soc.record() for _ in range(4)]
    audits = soc.assess(records) + soc.assess([each | {"full_log": "more"} for each in records])
    while queue_follower.follow(soc.ledger, 1, 3600):
        pass
    assert soc.report().headline.whole.unanswered == 4
    soc.says("benign", *audits)
    whole = soc.report().headline.whole
    assert (whole.closed, whole.audited, whole.unanswered) == (4, 4, 0)
    assert whole.bound == pytest.approx(Rate(0, 4).upper_bound(0.975))


def test_erasing_a_superseded_decision_keeps_the_totals(soc, strict):
    records = [soc.record()]
    strict().assess(records)
    before = datetime.now(UTC)
    soc.assess(records)
    soc.report()
    soc.ledger.erase(before)
    with soc.ledger.transaction() as transaction:
        counters.forget(transaction.connection)
    assert fates(soc.report().headline.whole.alerts) == {"closed": 1}
