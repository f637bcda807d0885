from datetime import UTC, datetime, timedelta

import pytest

from demur.authority import load_approvals
from demur.gate.history_judges import HistoryJudges
from demur.gate.pipeline import Pipeline
from demur.judges.precedent import PrecedentJudge
from demur.ledger import Ledger
from demur.policy import Policy
from tests.judges.made_up import request

WORDS = ("pricing", "about", "mimikatz lsass", "about", "union select password", "pricing", "garden")
CASES = [request(f"/{word}", minute=minute) for minute, word in enumerate(WORDS)]


@pytest.fixture
def pipeline(tmp_path, fitted, embedder, monkeypatch):
    monkeypatch.setattr("demur.gate.pipeline._JUDGED_AT_ONCE", 3)
    with Ledger(tmp_path) as ledger:
        yield Pipeline(
            ledger=ledger,
            policy=Policy.load(),
            approvals=load_approvals([], tmp_path),
            history=HistoryJudges(precedent=PrecedentJudge(fitted, embedder)),
        )


def assess_all(pipeline):
    return [assessment for batch in pipeline.assess_all(CASES) for assessment in batch]


@pytest.mark.parametrize("memory", [0, 1_000_000])
def test_working_ahead_changes_no_opinion(pipeline, judge, monkeypatch, memory):
    for limit in "_REMEMBERED_CHARACTERS", "_REMEMBERED_PASSAGES":
        monkeypatch.setattr(f"demur.judges.precedent.judge.{limit}", memory)
    assessments = assess_all(pipeline)
    assert [each.hearing.case for each in assessments] == CASES
    assert [each.hearing.evaluations[0] for each in assessments] == judge.evaluate(CASES)
    assert {each.outcome for each in assessments} == {"permit", "review"}


@pytest.mark.parametrize("step", ["features", "PrecedentJudge._embed"])
def test_a_failure_ahead_holds_its_cases(pipeline, monkeypatch, step):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(f"demur.judges.precedent.judge.{step}", fail)
    results = [(each.outcome, each.findings) for each in assess_all(pipeline)]
    assert results == [("review", ["JUDGE_FAILED"])] * len(CASES)


def test_the_clock_is_read_when_a_batch_has_its_turn(pipeline):
    now = datetime(2026, 1, 1, tzinfo=UTC)
    pipeline.clock = lambda: now
    for batch in pipeline.assess_all(CASES):
        assert batch[0].hearing.now == now
        now += timedelta(hours=1)
