"""Opens the configured models, and runs them on an event loop of their own."""

import copy
import dataclasses
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any, Self, TypeVar

from anyio.from_thread import start_blocking_portal

from demur.core.decision import DecisionInputs, Usage
from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.core.opinion import JudgeInfo, Role
from demur.files.home import open_home
from demur.judges.backends.model import Limits, Model, ReplyCache
from demur.judges.backends.requests import Prompt, Questionnaire
from demur.judges.backends.specs import LOCAL, declared_family, family_of, folder_of, is_local, open_backend
from demur.judges.backends.spending import Budget, Meter
from demur.judges.models.briefing import Briefing
from demur.judges.models.decision import DecisionJudge
from demur.judges.models.generative import GenerativeJudge
from demur.judges.turns.panel import Panel
from demur.judges.turns.qualification import Exam, Examiner, Measure
from demur.judges.turns.runner import ModelRunner
from demur.settings import FITTED, Settings, fitted_folder

T = TypeVar("T")


class ModelJudges:
    """One loop serves every caller's thread, so that caps and connections are shared."""

    def __init__(self, settings: Settings, exam: Exam | None = None, budget: Budget | None = None) -> None:
        """Models are measured on `exam`, or else on the canaries."""
        wanted = [(Role.GENERATIVE, spec) for spec in dict.fromkeys(settings.generative)]
        wanted += [(Role.DECISION, settings.decision)] if settings.decision else []
        slow = any(spec.startswith(LOCAL) for _, spec in wanted)
        # A loopback address may be a proxy. With no model named, the lab tests a user's own judge, which may be too.
        may_leave = not wanted or not all(is_local(spec) for _, spec in wanted)
        self._settings = settings
        self._turns = 3 if settings.protocol == "three-turn" and len(wanted) > 1 else 1
        self.budget = budget or Budget(max_calls=settings.max_calls, max_cost=settings.max_cost)
        with ExitStack() as stack:
            self._cache = ReplyCache(open_home(settings.home) / "cache", timedelta(days=settings.cache_days))
            stack.callback(self._cache.close)
            self._portal = stack.enter_context(start_blocking_portal())
            self.panel = Panel(
                runners=[self._runner(role, spec, stack) for role, spec in wanted],
                exhaustive=settings.exhaustive,
                robustness=settings.robustness,
                mask_secrets=may_leave if settings.mask_secrets is None else settings.mask_secrets,
                max_evidence=settings.max_evidence,
                # A local model keeps the prefix of the case in hand; interleaving cases would evict it.
                cases_at_once=1 if slow else settings.concurrency,
                examiner=Examiner({settings.kind: exam} if exam else {}),
            )
            self._resources = stack.pop_all()
        self.batch_size = 2 if slow else 12 * settings.concurrency

    def judge(self, batch: Sequence[DecisionInputs], briefing: Briefing) -> list[DecisionInputs]:
        return self.run(lambda: self.panel.judge_all(batch, briefing))

    def measure(self, runner: ModelRunner, kind: Kind, briefing: Briefing) -> tuple[Measure, Usage]:
        meter = Meter()
        return self.run(lambda: self.panel.measure(runner, kind, briefing, meter)), meter.usage

    def varied(self, **changes: Any) -> Self:
        """The same models and budget under another protocol, for the lab."""
        other = copy.copy(self)
        other.panel = dataclasses.replace(self.panel, **changes)
        return other

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        future = self._portal.start_task_soon(work)
        try:
            return future.result()
        finally:
            future.cancel()  # Only an interrupt leaves it running.

    def close(self) -> None:
        self._resources.close()

    def _runner(self, role: Role, spec: str, stack: ExitStack) -> ModelRunner:
        settings, generative = self._settings, role is Role.GENERATIVE
        info = JudgeInfo(
            judge=f"{role}:{spec}",
            role=role,
            family=family_in(settings, spec),
            turns=self._turns,
            threshold=0.0 if generative else settings.pass_threshold,
        )
        if spec.startswith(FITTED) and not generative:
            return self._fitted(info, fitted_folder(spec))
        backend = open_backend(spec)
        stack.callback(self._portal.call, backend.close)
        if not backend.serves(Prompt if generative else Questionnaire):
            other = Role.DECISION if generative else Role.GENERATIVE
            raise ConfigurationError(f"{spec} cannot be a {role} judge; give it as --{other}")
        # A call in this process cannot hang on a network, nor be stopped; its length is bounded by tokens.
        timeout = None if is_local(spec) else settings.timeout
        limits = Limits(timeout=timeout, retries=settings.retries, concurrency=settings.concurrency)
        model = Model(backend, limits, self._cache, self.budget)
        return ModelRunner(
            info, GenerativeJudge(model) if generative else DecisionJudge(model), backend.identity
        )

    def _fitted(self, info: JudgeInfo, folder: Path) -> ModelRunner:
        from demur.judges.heads.features import Encoder
        from demur.judges.heads.judge import FittedJudge, measure_of
        from demur.judges.heads.stored import Head

        head, kind = Head.load(folder), self._settings.kind
        if head.kind is not kind:
            raise ConfigurationError(f"{folder} was fitted on {head.kind}s, not {kind}s")
        judge = FittedJudge(head, Encoder(head.model))
        return ModelRunner(info, judge, f"{FITTED}{head.version}", measure_of(head, info.threshold))


def family_in(settings: Settings, spec: str) -> str:
    """A fitted model also shares the blind spots of its base, so it joins a relative of that among the others."""
    declared = _declared(settings, spec)
    if not spec.startswith(FITTED):
        return declared or family_of(spec)
    base = _base_of(spec)
    kin = {declared, _declared(settings, base), family_of(base)} - {""}
    for other in settings.generative:
        if not other.startswith(FITTED) and kin & {family_of(other), own := family_in(settings, other)}:
            return own
    # A base that cannot be told may be any model's relative, and no family counts towards no quorum.
    return declared or (family_of(spec) if kin else "")


def _base_of(spec: str) -> str:
    from demur.judges.heads.stored import Head

    return LOCAL + Head.load(fitted_folder(spec)).model if spec.startswith(FITTED) else spec


def _declared(settings: Settings, spec: str) -> str:
    said = (family for each, family in settings.families.items() if _is_same(each, spec))
    return declared_family(next(said, ""))


def _is_same(one: str, other: str) -> bool:
    return (folder_of(one) or one) == (folder_of(other) or other)


def model_notices(settings: Settings, infos: Sequence[JudgeInfo]) -> Iterator[str]:
    families = Counter(info.family for info in infos if info.family)
    for info in infos:
        if len(infos) > 1 and not info.family and (spec := info.judge.partition(":")[2]) in settings.models:
            yield f"the family of {_base_of(spec)} cannot be told, so {spec} joins no quorum; state it in families"
    for family, count in families.items():
        if count > 1:
            yield f"{count} models are of the {family} family; they are likely to fail together, and count as one"
    for spec in settings.families:
        if families and not any(spec == each or _is_same(spec, _base_of(each)) for each in settings.models):
            yield f"families names {spec!r}, which is not one of the models"
    served = [spec for spec in (*settings.generative, settings.decision) if spec and not is_local(spec)]
    if settings.mask_secrets is False and served:
        yield f"mask_secrets is off, so secrets in the evidence go to {', '.join(served)}"
    if settings.protocol == "three-turn" and families.total() == 1:
        yield "three-turn needs two models; this one gives its first turn only"
