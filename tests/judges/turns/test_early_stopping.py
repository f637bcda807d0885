import asyncio
import random

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from demur import kinds
from demur.core.arbiter import arbitrate
from demur.core.findings import Code
from demur.core.kind import Kind
from demur.core.opinion import Claim, ClaimType, Disposition, JudgeInfo, Role
from demur.judges.backends.requests import ModelError
from demur.judges.models.model_judge import Objection, Opinion
from demur.judges.turns.panel import Panel
from demur.judges.turns.runner import ModelRunner
from tests.core.strategies import any_inputs
from tests.support.scripted_models import canary_verdicts


class Erratic:
    """Mostly content. Its answer depends on its seed and the question, not on what was asked before."""

    def __init__(self, seed):
        self.seed = seed

    def roll(self, *question):
        roll = random.Random(repr((self.seed, question))).random()
        if roll < 0.03:
            raise ModelError(Code.MODEL_TIMEOUT, "scripted")
        return roll

    async def assess(self, model_input, order, meter):
        if model_input.state in canary_verdicts():
            caught = canary_verdicts()[model_input.state] and self.seed % 8
            return Opinion(Disposition.FAIL if caught else Disposition.PASS)
        roll = self.roll(model_input.state, order)
        claim = Claim(ClaimType.AUTHORIZED if roll > 0.95 else ClaimType.ROUTINE_ACTIVITY, ("a",))
        return Opinion(Disposition.WARN if roll < 0.1 else Disposition.PASS, (claim,))

    async def critique(self, model_input, judgments, meter):
        return [Objection(judgments[0], ("b",))] if self.roll(model_input.state, judgments) < 0.15 else []

    async def review(self, model_input, objections, meter):
        return [self.roll(model_input.state, each) < 0.5 for each in objections]


def test_stopping_early_gives_the_outcome_of_asking_everything():
    statuses, saved = set(), []

    @settings(max_examples=300)
    @given(
        any_inputs(),
        st.lists(st.integers(0, 999), min_size=1, max_size=3),
        st.sampled_from([1, 3]),
        st.booleans(),
    )
    def check(inputs, seeds, turns, robustness):
        runners = [
            ModelRunner(
                JudgeInfo(judge=f"m{n}", role=Role.GENERATIVE, family=f"f{n}", turns=turns), Erratic(seed)
            )
            for n, seed in enumerate(seeds)
        ]
        opened = replace(
            inputs,
            case=replace(inputs.case, kind=Kind.ALERT),
            panel=(
                *(info for info in inputs.panel if info.role is Role.PRECEDENT),
                *(each.info for each in runners),
            ),
            evaluations=tuple(each for each in inputs.evaluations if each.turn is None),
        )
        early, whole = (
            asyncio.run(
                Panel(runners=runners, robustness=robustness, exhaustive=exhaustive).judge_all(
                    [opened], kinds.of(Kind.ALERT).briefing
                )
            )[0]
            for exhaustive in (False, True)
        )
        assert arbitrate(early).outcome == arbitrate(whole).outcome
        statuses.add(arbitrate(early).status)
        saved.append(len(whole.evaluations) - len(early.evaluations))

    check()
    assert {"cleared", "objected", "failed", "contested"} <= statuses
    assert max(saved) > 0
