from contextlib import closing

import pytest
from sqlalchemy import select

from demur.gate.assembly import assemble
from demur.gate.parts import Remarks
from demur.ledger.review_schema import reviews
from demur.ledger.verdicts import Verdict
from demur.review import tallies
from demur.review.audits import DRAWS, Draw
from demur.review.desk import Desk
from demur.review.replay import discrepancies
from demur.review.verdicts import GivenVerdict
from demur.settings import load_settings
from tests.server.cases import alert
from tests.server.conftest import POLICY


@pytest.fixture
def desk(home, tmp_path, either_database):
    """600 permits and one hold, followed at an audit rate of a half."""
    (tmp_path / "policy.cedar").write_text(POLICY)
    reader, pipeline = assemble(load_settings(policy=tmp_path / "policy.cedar"), Remarks())
    with closing(pipeline):
        pipeline.assess([reader.case(alert(str(number), rule="100")) for number in range(600)])
        (held,) = pipeline.assess([reader.case(alert("held", host="db-1"))])
        desk = Desk(pipeline.ledger, home, audit_rate=0.5)
        desk.decide(held.id, GivenVerdict(Verdict.DISMISSED, "analyst"))
        yield desk


@pytest.mark.parametrize(("rate", "least", "most"), [(0, 0, 0), (0.05, 440, 560), (1, 10_000, 10_000)])
def test_a_draw_picks_its_share(rate, least, most):
    draw = Draw(1, 10_000, rate, "seed")
    assert least <= sum(draw.picks(f"{number:016x}") for number in range(10_000)) <= most


def test_every_draw_has_a_seed_of_its_own_and_replays(desk):
    with desk.reading() as connection:
        assert len({draw.seed for draw in DRAWS.all(connection)}) == 2
        assert 200 < tallies.waiting(connection) < 400
        assert list(discrepancies(connection)) == []


def test_a_second_desk_follows_nothing_twice(desk, home):
    with Desk(desk.ledger, home, audit_rate=1).reading() as connection:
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
def test_replay_notices_an_edited_review(desk, demur, reason, edit, complaint):
    with desk.ledger.transaction() as book:
        first = book.connection.scalar(select(reviews.c.sequence).where(reviews.c.reason == reason))
        book.connection.execute(edit.where(reviews.c.sequence == first))
    run = demur("ledger", "replay")
    assert (run.code, complaint in run.out + run.err) == (1, True)
