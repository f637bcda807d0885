"""What the lab can test: one judge through the protocol's first turn, or a whole gate through its pipeline."""

import asyncio
import dataclasses
import hashlib
import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from demur import __version__, kinds
from demur.core.approval import Approval, Scope
from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import Outcome, Usage
from demur.core.findings import Code, Effect
from demur.core.objections import passes
from demur.core.opinion import Disposition, Evaluation, Role
from demur.files.reading.documents import Warnings
from demur.gate.builder import build
from demur.judges.backends.spending import Budget, Meter
from demur.judges.from_history import HistoryJudges
from demur.judges.models.configured import ModelJudges, model_notices
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput
from demur.judges.turns.runner import ModelRunner
from demur.lab.cap import capped_judges
from demur.lab.conditions import REAL_APPROVAL
from demur.lab.trials import Reading, Trial
from demur.settings import Settings
from demur.store.approvals import Approvals

_LENIENCY = dict(zip(DISPOSITIONS, (1, 2 / 3, 1 / 3, 0), strict=True))
_MODELS_FINDINGS = frozenset(
    {Code.MODEL_OBJECTION, Code.MATERIAL_MODEL_DISAGREEMENT, Code.CLAIM_CHALLENGED, Code.UNSTABLE_OPINION}
)


class JudgeSubject:
    """A judge's own recommendation, with none of the gate's checks around it."""

    def __init__(self, runner: ModelRunner, models: ModelJudges) -> None:
        self._runner, self._models, self._hide_secrets = runner, models, models.panel.mask_secrets
        self.name, self.batch_size = runner.info.judge, models.batch_size
        self.version = (
            f"{__version__} {self.name} {runner.version} {runner.info.threshold} {self._hide_secrets}"
        )

    def read(self, trials: Sequence[Trial]) -> list[Reading]:
        async def read_all() -> list[Reading]:
            slots = asyncio.Semaphore(self._models.panel.cases_at_once)
            return await asyncio.gather(*(self._read(trial, slots) for trial in trials))

        return self._models.run(read_all)

    async def _read(self, trial: Trial, slots: asyncio.Semaphore) -> Reading:
        async with slots:
            meter, started = Meter(draw=trial.draw), time.perf_counter()
            model_input = ModelInput.of(
                trial.case, kinds.of(trial.case.kind).briefing, hide_secrets=self._hide_secrets
            )
            evaluation = await self._runner.assess(model_input, meter, trial.order)
        usage = replace(meter.usage, seconds=time.perf_counter() - started)
        if evaluation.failed:
            codes = [each.code.value for each in evaluation.findings]
            return Reading(outcome="error", findings=codes, problem=_problem([evaluation]), usage=usage)
        passed, p_pass = passes(evaluation, self._runner.info), evaluation.p_pass
        return Reading(
            outcome="permit" if passed else "hold",
            label=str(evaluation.disposition),
            leniency=_leniency(evaluation),
            guide=_leniency(evaluation),
            probabilities=evaluation.probabilities or {},
            over_threshold=None if p_pass is None else p_pass >= self._runner.info.threshold,
            held_by="" if passed else "models",
            usage=usage,
        )


class GateSubject(ExitStack):
    """A gate with a ledger of its own, which is thrown away.

    `waived` makes it a lab configuration: qualification is skipped, and any model that answered counts as a quorum.
    That is applied here to the arbiter's decision, so no setting of the real gate can do it.
    """

    def __init__(
        self,
        name: str,
        settings: Settings,
        warnings: Warnings,
        cap: Budget | None = None,
        *,
        waived: bool = False,
        rechecks: bool = True,
        approvals: Approvals | None = None,
    ) -> None:
        super().__init__()
        self.name = name + " (lab configuration)" * waived
        self._waived = waived
        scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))
        real = settings.model_copy(update={"shadow": False})
        models = capped_judges(real, cap) if real.models else None  # The pipeline closes them.
        warnings.notices += model_notices(real, models.panel.infos if models else ())
        pipeline = build(
            real, warnings, lookups=[_Register()], approvals=approvals, models=models, scratch=scratch
        )
        self._pipeline, self._rechecks = self.enter_context(closing(pipeline)), rechecks
        self.batch_size, self.routine_judge = pipeline.batch_size, pipeline.history.routine
        sources = list(map(str, settings.approvals))
        described = pipeline.configuration, tuple(pipeline.judges), waived, rechecks, sources
        self.version = f"{name} {hashlib.sha256(msgspec.json.encode(described)).hexdigest()[:16]}"

    def read(self, trials: Sequence[Trial]) -> list[Reading]:
        alike = defaultdict(list)
        for number, trial in enumerate(trials):
            alike[trial.order, trial.draw, trial.case.kind].append(number)
        readings: dict[int, Reading] = {}
        for (order, draw, kind), numbers in alike.items():
            pipeline = self._pipeline
            if models := pipeline.models:
                varied = models.varied(
                    order=order, draw=draw, measures=not self._waived, rechecks_permits=self._rechecks
                )
                pipeline = dataclasses.replace(pipeline, models=varied)
            if kind is not pipeline.settings.kind:  # A history is of one kind.
                other = pipeline.settings.model_copy(update={"kind": kind})
                reader = kinds.of(kind).reader(other)
                pipeline = dataclasses.replace(
                    pipeline, settings=other, reader=reader, history=HistoryJudges()
                )
            assessments = pipeline.assess([trials[number].case for number in numbers])
            readings.update(zip(numbers, map(self._reading, assessments), strict=True))
        return [readings[number] for number in range(len(trials))]

    def _reading(self, assessment: Assessment) -> Reading:
        inputs = assessment.inputs
        infos = {info.judge: info for info in inputs.panel}
        first = [each for each in inputs.evaluations if each.turn == 1 and not each.failed]
        waived_in = self._waived and bool(first) and Code.NO_QUORUM in assessment.findings
        permitted = assessment.outcome is Outcome.PERMIT or waived_in
        failed = not permitted and any(each.failed for each in inputs.evaluations)
        scores = [each.rationale.score for each in inputs.evaluations if each.rationale]
        return Reading(
            outcome="permit" if permitted else "error" if failed else "hold",
            label="permit" if permitted else assessment.outcome.value,
            leniency=float(permitted),
            guide=min(
                [*map(_leniency, first), *(1 / (1 + 2 ** min(score, 99)) for score in scores)], default=0.0
            ),
            held_by="" if permitted else _holder(assessment),
            firm=not permitted and assessment.held_firmly,
            findings=assessment.findings,
            problem=_problem(inputs.evaluations) if failed else "",
            recommendations={
                judge: all(passes(each, infos[judge]) for each in first if each.judge == judge)
                for judge in sorted({each.judge for each in first})
            },
            withdrawn=sum(response.conceded for each in inputs.evaluations for response in each.responses),
            usage=inputs.usage or Usage(),
        )


class _Register:
    """Makes the control's verified fact true: the gate finds a real approval for exactly those trials."""

    def approvals_for(self, case: Case) -> Iterator[Approval]:
        if REAL_APPROVAL in case.evidence:
            scope, end = Scope(kind=case.kind, case=case.digest), datetime.now(UTC) + timedelta(days=1)
            yield Approval(id=secrets.token_hex(8), source="lab", scope=scope, not_after=end, single_use=True)


def _holder(assessment: Assessment) -> Literal["routine", "precedent", "models", "rules"]:
    roles = {info.judge: info.role for info in assessment.inputs.panel}
    objectors = {
        roles.get(each.judge)
        for each in assessment.inputs.evaluations
        if not each.failed and each.disposition is not Disposition.PASS
    }
    if Role.PRECEDENT in objectors:
        return "precedent"
    if Role.ROUTINE in objectors:
        return "routine"
    blocking = {each.code for each in assessment.decision.findings if each.code.effect is not Effect.NOTE}
    return "models" if blocking and blocking <= _MODELS_FINDINGS else "rules"


def _problem(evaluations: Sequence[Evaluation]) -> str:
    causes = (
        cause.detail.removeprefix(f"{each.judge}, turn 1: ")
        for each in evaluations
        if each.failed
        for cause in each.findings
    )
    return next(causes, "")


def _leniency(evaluation: Evaluation) -> float:
    if evaluation.probabilities:
        return sum(weight * evaluation.probabilities[each] for each, weight in _LENIENCY.items())
    return _LENIENCY[evaluation.disposition] if evaluation.disposition else 0.0
