"""Beside a routine judge, the precedent judge embeds only what could change an outcome."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from demur.core.approval import Approval, Scope
from demur.core.arbiter import arbitrate
from demur.core.case import Precedent, Severity
from demur.gate.builder import build
from demur.judges.from_history import HistoryJudges
from demur.judges.precedent import PrecedentJudge
from demur.judges.routine import RoutineJudge, Routines
from demur.settings import load_settings
from tests.judges.made_up import request
from tests.support.gates import while_judging

ROUTINE, NEW = request("/pricing/about?q=blog"), request("/pricing/team?q=news")
CRITICAL = replace(ROUTINE, severity=Severity.CRITICAL)


class Ticket:
    def approvals_for(self, case):
        scope = Scope(kind=case.kind, case=case.digest)
        return [
            Approval(id="CHG-1", source="tickets", scope=scope, not_after=datetime(2100, 1, 1, tzinfo=UTC))
        ]


@pytest.fixture
def embedded(embedder, monkeypatch, fitted):
    passages, embed = [], embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda texts: passages.extend(texts) or embed(texts))
    return passages


@pytest.fixture
def make(fitted, embedder):
    routines = Routines.learn([Precedent(ROUTINE, False), Precedent(CRITICAL, False)])
    with ExitStack() as stack:

        def make(*, exhaustive=False, **parts):
            precedent = PrecedentJudge(fitted, embedder, vouches=False)
            history = HistoryJudges(RoutineJudge(routines), precedent)
            settings = load_settings(exhaustive=exhaustive)
            return stack.enter_context(closing(build(settings, history=history, **parts)))

        yield make


def judges(assessment):
    return [each.judge for each in assessment.inputs.evaluations]


@pytest.mark.parametrize("case", [ROUTINE, CRITICAL], ids=["might close", "might hold its host"])
def test_an_alert_that_hangs_on_it_is_embedded(make, embedded, case):
    [assessment] = make().assess([case])
    assert judges(assessment) == ["routine", "precedent"]
    assert assessment.outcome == ("permit" if case is ROUTINE else "review")
    assert embedded


def test_a_serious_alert_is_embedded_though_approved_since_a_verdict_may_yet_hold_it(make, embedded):
    [approved] = make(lookups=[Ticket()]).assess([CRITICAL])
    assert (approved.decision.status, judges(approved)) == ("approved", ["routine", "precedent"])
    assert embedded


def test_a_held_alert_is_embedded_only_on_request(make, embedded):
    [held] = make().assess([NEW])
    assert (held.findings, judges(held), embedded) == (["NOT_ROUTINE"], ["routine"], [])
    assert arbitrate(held.inputs) == held.decision
    assert judges(make(exhaustive=True).assess([NEW])[0]) == ["routine", "precedent"]
    assert embedded


def test_a_blatant_attack_keeps_its_score(make, embedded, judge):
    attack = request("/a?q=union select password ../../etc/passwd wget payload | sh", "sqlmap nikto scanner")
    [held] = make().assess([attack])
    assert "PRECEDENT_HOLD" in held.findings
    assert not embedded
    assert held.inputs.evaluations[1] == judge.evaluate([attack])[0]


def test_when_an_approval_lapses_the_routine_judge_alone_cannot_permit(make, embedded, monkeypatch):
    now = [datetime(2026, 3, 2, tzinfo=UTC)]
    pipeline = make(lookups=[Ticket()], clock=lambda: now[-1])
    assert pipeline.assess([ROUTINE])[0].decision.status == "approved"
    while_judging(monkeypatch, lambda _: now.append(datetime(2101, 1, 1, tzinfo=UTC)))
    [lapsed] = pipeline.assess([ROUTINE])
    assert lapsed.outcome == "review"
    assert "NO_QUORUM" in lapsed.findings
    assert not embedded


def test_a_failure_holds_its_cases(make, monkeypatch):
    def fail(_):
        raise MemoryError

    monkeypatch.setattr("demur.judges.precedent.judge.features", fail)
    assert [each.decision.status for each in make().assess([ROUTINE, NEW])] == ["failed"] * 2
