from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from demur.gate import batching
from demur.gate.builder import build
from demur.judges.from_history import HistoryJudges
from demur.judges.precedent import PrecedentJudge
from demur.settings import load_settings
from tests.judges.made_up import request

WORDS = ("pricing", "about", "mimikatz lsass", "about", "union select password", "pricing", "garden")
CASES = [request(f"/{word}", minute=minute) for minute, word in enumerate(WORDS)]


@pytest.fixture
def pipeline(tmp_path, fitted, embedder, monkeypatch):
    monkeypatch.setattr("demur.gate.batching._AT_HAND", 3)
    history = HistoryJudges(precedent=PrecedentJudge(fitted, embedder))
    with closing(build(load_settings(), history=history)) as pipeline:
        yield pipeline


def in_batches(pipeline):
    return batching.assess_all(lambda: pipeline, CASES, at_hand=True)


def assess_all(pipeline):
    return [assessment for batch in in_batches(pipeline) for assessment in batch]


@pytest.mark.parametrize("memory", [0, 1_000_000])
def test_working_ahead_changes_no_opinion(pipeline, judge, monkeypatch, memory):
    for limit in "_REMEMBERED_CHARACTERS", "_REMEMBERED_PASSAGES":
        monkeypatch.setattr(f"demur.judges.precedent.judge.{limit}", memory)
    assessments = assess_all(pipeline)
    assert [each.inputs.case for each in assessments] == CASES
    assert [each.inputs.evaluations[0] for each in assessments] == judge.evaluate(CASES)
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
    timed = replace(pipeline, clock=lambda: now)
    for batch in in_batches(timed):
        assert batch[0].inputs.now == now
        now += timedelta(hours=1)
