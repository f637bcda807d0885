"""Asks the models about a case, turn by turn, stopping as soon as nothing they say can change the outcome."""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from demur.core.arbiter import arbitrate, is_quorum, is_settled
from demur.core.case import Case
from demur.core.decision import DecisionInputs, Outcome, PolicyResult
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.core.opinion import Disposition, Evaluation, JudgeInfo, Role
from demur.judges.backends.spending import Meter
from demur.judges.models.briefing import Briefing
from demur.judges.models.masking import hidden_untrusted, without_secrets
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput
from demur.judges.turns.qualification import Examiner, Measure
from demur.judges.turns.rechecks import censored_cases, recheck
from demur.judges.turns.runner import ModelRunner

MAX_VIEWS = 80
_ANY_TIME = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True, kw_only=True)
class Panel:
    runners: Sequence[ModelRunner]
    exhaustive: bool = False
    robustness: bool = False
    """Recheck the models even where a permit would not rest on them."""
    mask_secrets: bool = True
    max_evidence: int = 100_000
    """Characters of state that a model may be sent."""
    cases_at_once: int = 8
    examiner: Examiner = field(default_factory=Examiner)
    # The lab varies these. A model that is not measured is simply never qualified.
    order: Sequence[Disposition] = DISPOSITIONS
    draw: int = 0
    measures: bool = True
    rechecks_permits: bool = True

    @property
    def infos(self) -> tuple[JudgeInfo, ...]:
        return tuple(runner.info for runner in self.runners)

    async def judge_all(self, batch: Sequence[DecisionInputs], briefing: Briefing) -> list[DecisionInputs]:
        slots = asyncio.Semaphore(self.cases_at_once)

        # A fitted model is cheap, so it also scores what is already held. That puts the queue in order.
        ranking = self._first_turn_of([runner for runner in self.runners if runner.held_out])

        async def in_turn(inputs: DecisionInputs) -> DecisionInputs:
            panel = self if self._goes_on(inputs) else ranking
            if panel is ranking and not (ranking.runners and arbitrate(inputs).outcome is Outcome.REVIEW):
                return inputs
            async with slots:
                return await panel._judge(inputs, briefing, Meter(draw=self.draw))

        return await asyncio.gather(*map(in_turn, batch))

    async def measure(self, runner: ModelRunner, kind: Kind, briefing: Briefing, meter: Meter) -> Measure:
        if runner.held_out:
            return runner.held_out
        alone = self._first_turn_of([runner])

        async def ask(case: Case) -> DecisionInputs:
            inputs = DecisionInputs(
                case=case, now=_ANY_TIME, policy_result=PolicyResult(), panel=(runner.info,)
            )
            return await alone._judge(inputs, briefing, meter)

        return await self.examiner.measure(
            runner.info.judge, kind, briefing.canaries, ask, self.cases_at_once
        )

    def _first_turn_of(self, runners: Sequence[ModelRunner]) -> "Panel":
        single = [dataclasses.replace(each, info=replace(each.info, turns=1)) for each in runners]
        return dataclasses.replace(
            self, runners=single, exhaustive=True, robustness=False, measures=False, rechecks_permits=False
        )

    def _goes_on(self, inputs: DecisionInputs) -> bool:
        return self.exhaustive or not is_settled(inputs)

    async def _judge(self, inputs: DecisionInputs, briefing: Briefing, meter: Meter) -> DecisionInputs:
        started, views = time.perf_counter(), briefing.views(inputs.case)
        if len(views) > MAX_VIEWS:
            detail = f"it needs {len(views):,} readings, and the limit is {MAX_VIEWS}"
            inputs, views = _with(inputs, self._too_long(detail)), {}
        hidden: list[str] = []
        if self.mask_secrets and any(_size(view) <= self.max_evidence for view in views.values()):
            # Before it is divided or censored, which could part a secret from the words that give it away.
            masked = without_secrets(inputs.case)
            views, hidden = briefing.views(masked), hidden_untrusted(inputs.case, masked)
        # An attacker can dress any text as a secret. Only a routine accounts for text that the models did not see.
        if any(info.qualified and info.role is Role.ROUTINE for info in inputs.panel):
            hidden = []
        for name, view in views.items():
            if self._goes_on(inputs):
                inputs = await self._take_turns(inputs, name, view, briefing, meter)
        if hidden:
            unseen = Finding(Code.SECRET_MASKED, ", ".join(hidden)[:300])
            inputs = replace(inputs, findings=(*inputs.findings, unseen))
        if self.measures and self._models_may_clear(inputs):
            inputs = await self._qualify(inputs, briefing, meter)
        return replace(inputs, usage=replace(meter.usage, seconds=round(time.perf_counter() - started, 3)))

    def _too_long(self, detail: str) -> list[Evaluation]:
        return [runner.failure(1, Code.EVIDENCE_TOO_LONG, detail) for runner in self.runners]

    async def _take_turns(
        self, opened: DecisionInputs, name: str, view: Case, briefing: Briefing, meter: Meter
    ) -> DecisionInputs:
        def after(*turns: Sequence[Evaluation]) -> DecisionInputs:
            return _with(opened, (replace(each, view=name) for turn in turns for each in turn))

        # What is too long to send is not worth masking.
        model_input = ModelInput.of(
            view, briefing, hide_secrets=self.mask_secrets and _size(view) <= self.max_evidence
        )
        if (size := max(len(model_input.state), _size(view))) > self.max_evidence:
            return after(self._too_long(f"{size:,} characters, and max_evidence is {self.max_evidence:,}"))

        first = await _together(runner.assess(model_input, meter, self.order) for runner in self.runners)
        if self.robustness and self._goes_on(after(first)):
            first = await self._recheck(first, view, model_input, meter)
        debaters = [
            runner
            for runner, each in zip(self.runners, first, strict=True)
            if runner.info.turns > 1 and not each.failed
        ]
        second: list[Evaluation] = []
        third: list[Evaluation] = []
        if self._goes_on(after(first)):
            second = await _together(runner.critique(model_input, first, meter) for runner in debaters)
        if self._goes_on(after(first, second)):
            third = await _together(runner.review(model_input, second, meter) for runner in debaters)
        if (
            not self.robustness
            and self.rechecks_permits
            and self._models_may_clear(after(first, second, third))
        ):
            first = await self._recheck(first, view, model_input, meter)
        return after(first, second, third)

    async def _recheck(
        self, first: Sequence[Evaluation], view: Case, model_input: ModelInput, meter: Meter
    ) -> list[Evaluation]:
        censored = {
            what: ModelInput.of(case, model_input.briefing, hide_secrets=self.mask_secrets)
            for what, case in censored_cases(view, model_input.briefing).items()
        }
        return await _together(
            recheck(runner, evaluation, model_input, censored, meter)
            for runner, evaluation in zip(self.runners, first, strict=True)
        )

    def _models_may_clear(self, inputs: DecisionInputs) -> bool:
        """Whether a permit is still possible, and would rest on them alone."""
        at_best = tuple(replace(info, qualified=True) for info in self.infos)
        return is_quorum(at_best) and not is_quorum(inputs.panel) and not is_settled(inputs)

    async def _qualify(self, inputs: DecisionInputs, briefing: Briefing, meter: Meter) -> DecisionInputs:
        """Measuring costs calls, so it is done only when it alone stands between the case and a quorum."""
        measures = {
            runner.info.judge: await self.measure(runner, inputs.case.kind, briefing, meter)
            for runner in self.runners
        }
        findings = [
            Finding(Code.MODEL_NOT_QUALIFIED, f"{judge} {measure}")
            for judge, measure in measures.items()
            if not measure.qualifies
        ]
        panel = (
            replace(info, qualified=measures[info.judge].qualifies) if info.judge in measures else info
            for info in inputs.panel
        )
        return replace(inputs, panel=tuple(panel), findings=(*inputs.findings, *findings))


def _size(view: Case) -> int:
    return sum(len(item.value) for item in view.evidence if not item.volatile)


def _with(inputs: DecisionInputs, evaluations: Iterable[Evaluation]) -> DecisionInputs:
    return replace(inputs, evaluations=(*inputs.evaluations, *evaluations))


async def _together(calls: Iterable[Awaitable[Evaluation]]) -> list[Evaluation]:
    return await asyncio.gather(*calls)
