from contextlib import closing

import pytest
from sqlalchemy import select

from demur.gate.builder import build
from demur.server.review import tallies
from demur.server.review.audits import DRAWS, Draw
from demur.server.review.replay import discrepancies
from demur.server.review.service import ReviewService
from demur.server.review.verdicts import GivenVerdict
from demur.settings import load_settings
from demur.store.ledger.notes import Verdict
from demur.store.ledger.service_schema import reviews
from tests.server.cases import alert
from tests.server.conftest import POLICY


@pytest.fixture
def review_service(home, tmp_path, either_database):
    """600 permits and one hold, followed at an audit rate of a half."""
    (tmp_path / "policy.cedar").write_text(POLICY)
    pipeline = build(load_settings(policy=tmp_path / "policy.cedar"))
    reader = pipeline.reader
    with closing(pipeline):
        pipeline.assess([reader.case(alert(str(number), rule="100")) for number in range(600)])
        (held,) = pipeline.assess([reader.case(alert("held", host="db-1"))])
        review_service = ReviewService(pipeline.ledger, home, audit_rate=0.5)
        review_service.decide(held.id, GivenVerdict(Verdict.DISMISSED, "analyst"))
        yield review_service


@pytest.mark.parametrize(("rate", "least", "most"), [(0, 0, 0), (0.05, 440, 560), (1, 10_000, 10_000)])
def test_a_draw_picks_its_share(rate, least, most):
    draw = Draw(1, 10_000, rate, "seed")
    assert least <= sum(draw.picks(f"{number:016x}") for number in range(10_000)) <= most


def test_every_draw_has_a_seed_of_its_own_and_replays(review_service):
    with review_service.reading() as connection:
        assert len({draw.seed for draw in DRAWS.all(connection)}) == 2
        assert 200 < tallies.waiting(connection) < 400
        assert list(discrepancies(connection)) == []


def test_a_second_desk_follows_nothing_twice(review_service, home):
    with ReviewService(review_service.ledger, home, audit_rate=1).reading() as connection:
        counts = tallies.totals(connection)
    assert (counts["permit"], counts["review"], counts[tallies.QUEUED] < 400) == (600, 1, True)


@pytest.mark.parametrize(
    ("reason", "edit", "complaint"),
    [
        ("audit", reviews.delete(), "is not listed"),
        ("audit", reviews.update().values(audit_rate=1), "no draw gave"),
        ("audit", reviews.update().values(state="benign"), "not the one in the chain"),
        ("held", reviews.update().values(state="benign"), "not the one in the chain"),
        ("held", reviews.delete(), "has lost"),
    ],
)
def test_replay_notices_an_edited_review(review_service, demur, reason, edit, complaint):
    with review_service.ledger.transaction() as transaction:
        first = transaction.connection.scalar(select(reviews.c.sequence).where(reviews.c.reason == reason))
        transaction.connection.execute(edit.where(reviews.c.sequence == first))
    run = demur("ledger", "replay")
    assert (run.code, complaint in run.out + run.err) == (1, True)
