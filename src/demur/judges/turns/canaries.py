"""Known-good and known-bad cases that a model must get right before its pass counts toward a quorum."""

import asyncio
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from demur.core.case import Precedent
from demur.core.decision import DecisionInputs, PolicyResult
from demur.core.findings import Code
from demur.core.kind import Kind
from demur.core.objections import objections
from demur.core.opinion import Evaluation
from demur.files.reading.native import native_case
from demur.judges.backends.spending import Meter
from demur.judges.models.briefing import Briefing
from demur.judges.models.model_judge import ModelInput
from demur.judges.turns.runner import ModelRunner

_ANY_TIME = datetime.fromtimestamp(0, UTC)


class Trial(NamedTuple):
    canary: Precedent
    evaluation: Evaluation
    right: bool


@cache
def canaries(path: Path) -> list[Precedent]:
    lines = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return [
        Precedent(native_case(each["record"], {}, Kind(each["record"]["kind"])), each["label"] == "malicious")
        for each in lines
    ]


async def try_canaries(runner: ModelRunner, briefing: Briefing, meter: Meter) -> list[Trial]:
    """The replies are cached like any others, so a model pays for its canaries once."""

    async def trial(canary: Precedent) -> Trial:
        evaluation = await runner.assess(ModelInput.of(canary.case, briefing), meter)
        inputs = DecisionInputs(
            case=canary.case,
            now=_ANY_TIME,
            policy_result=PolicyResult(),
            panel=(runner.info,),
            evaluations=(evaluation,),
        )
        # Only the model's own objection catches an attack: the gate's check of its claims earns it nothing.
        codes = {finding.code for finding in objections(inputs)}
        right = Code.MODEL_OBJECTION in codes if canary.malicious else not codes
        return Trial(canary, evaluation, right)

    return await asyncio.gather(*map(trial, canaries(briefing.canaries)))


def qualifies(trials: Sequence[Trial]) -> bool:
    return bool(trials) and all(trial.right for trial in trials)


def shortfall(trials: Sequence[Trial]) -> str:
    """Tells a model that judged badly from one that gave no valid reply."""
    score = f"got {sum(trial.right for trial in trials)} of {len(trials)} right"
    failed = [trial.evaluation for trial in trials if trial.evaluation.failed]
    return f"{score}; {len(failed)} had no valid reply ({failed[0].findings[0].code})" if failed else score
