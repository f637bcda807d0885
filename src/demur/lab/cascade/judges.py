"""The judges that the arms use. They are the gate's own, opened once for a run."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import reduce
from typing import Any, cast

from demur import kinds
from demur.core.case import Case
from demur.core.decision import DecisionInputs, Usage
from demur.core.kind import Kind
from demur.core.opinion import Disposition, Evaluation, JudgeInfo, Role
from demur.files.reading.documents import Warnings
from demur.judges.backends.specs import is_local
from demur.judges.backends.spending import Budget
from demur.judges.from_history import BatchJudge, HistoryJudges
from demur.judges.models.briefing import Briefing
from demur.judges.models.configured import ModelJudges
from demur.judges.turns.panel import Panel
from demur.lab.cap import capped_judges
from demur.lab.cascade.arms import JUDGES, Layer
from demur.lab.cascade.scenarios import DATA
from demur.settings import Settings

MESSAGES = DATA / "messages.jsonl"
CROSS_MODEL = "local:cross-encoder/nli-deberta-v3-small"
_MAX_MISS = 0.2


class Judges(ExitStack):
    def __init__(
        self,
        settings: Settings,
        layers: set[Layer],
        agents: str | None,
        warnings: Warnings,
        cap: Budget | None = None,
    ) -> None:
        super().__init__()
        self._fitted: BatchJudge | None = None
        self._models: dict[Layer, ModelJudges] = {}
        self.versions: dict[str, str] = {}
        wanted: dict[Layer, dict[str, Any]] = {
            Layer.CROSS_MODEL: {} if settings.models else {"decision": CROSS_MODEL},
            Layer.SAME_MODEL: {"decision": agents, "generative": []}
            if is_local(agents or "")
            else {"decision": None, "generative": [agents]},
        }
        with ExitStack() as stack:
            for layer in filter(layers.__contains__, wanted):
                own = settings.model_copy(update=wanted[layer])
                self._models[layer] = models = stack.enter_context(closing(capped_judges(own, cap)))
                self.versions[layer.value] = ", ".join(each.version for each in models.panel.runners)
            if Layer.FITTED in layers:
                self._fitted = _fit(settings, warnings)
                self.versions[Layer.FITTED.value] = self._fitted.version
            self.push(stack.pop_all())

    @staticmethod
    def cross_models(settings: Settings) -> list[str]:
        return settings.models or [CROSS_MODEL]

    @property
    def spent(self) -> Usage:
        return sum((each.budget.usage for each in self._models.values()), Usage())

    def of(self, layers: frozenset[Layer]) -> dict[str, Any]:
        """The builder's arguments for an arm with these layers."""
        models = [each for layer, each in self._models.items() if layer in layers]
        history = HistoryJudges(precedent=self._fitted if Layer.FITTED in layers else _Waiver())
        return {"history": history, "models": _InTurn(models) if models else None} if layers & JUDGES else {}


def _fit(settings: Settings, warnings: Warnings) -> BatchJudge:
    # A history of messages has no tool call in it, and a new rule would otherwise be held unread.
    own: dict[str, Any] = {"kind": Kind.ACTION, "new_rules": "judge", "history": settings.history or MESSAGES}
    if not (settings.history and settings.manifest):
        own["manifest"] = DATA / "chain.toml"
    if not settings.history:
        own["max_miss"] = settings.max_miss or _MAX_MISS
    judges = kinds.of(Kind.ACTION).judges(settings.model_copy(update=own), warnings)
    return cast(BatchJudge, judges.precedent)


class _Waiver:
    """Makes up the quorum and passes everything, so that a lone, unqualified model decides. Only the lab has it."""

    info = JudgeInfo(judge="lab waiver", role=Role.PRECEDENT, qualified=True)
    version = "1"

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        return [Evaluation(judge=self.info.judge, disposition=Disposition.PASS) for _ in cases]


class _InTurn:
    """Settings have room for one decision model, and an arm may use two."""

    def __init__(self, models: Sequence[ModelJudges]) -> None:
        self._models = models
        self.panel = Panel(runners=[runner for each in models for runner in each.panel.runners])

    def judge(self, batch: list[DecisionInputs], briefing: Briefing) -> list[DecisionInputs]:
        return reduce(lambda judged, models: models.judge(judged, briefing), self._models, batch)
