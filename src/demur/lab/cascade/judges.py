"""The judges that the arms seat. They are the gate's own, opened once for a run."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import reduce
from typing import Any, cast

from demur.core.case import Case, Kind
from demur.core.hearing import Hearing, Usage
from demur.core.opinion import Disposition, Evaluation, Role, Seat
from demur.gate.history import make_history_judges
from demur.gate.history_judges import BatchJudge, HistoryJudges
from demur.gate.parts import Remarks
from demur.gate.pipeline import Pipeline
from demur.gate.seating import SeatedModels
from demur.lab.cascade.arms import JUDGES, Layer
from demur.lab.cascade.scenarios import DATA
from demur.models.specs import is_local
from demur.protocol.panel import Panel
from demur.settings import Settings

MESSAGES = DATA / "messages.jsonl"
CROSS_MODEL = "local:cross-encoder/nli-deberta-v3-small"
_MAX_MISS = 0.2


class Judges(ExitStack):
    def __init__(self, settings: Settings, layers: set[Layer], agents: str | None, remarks: Remarks) -> None:
        super().__init__()
        self._fitted: BatchJudge | None = None
        self._models: dict[Layer, SeatedModels] = {}
        self.versions: dict[str, str] = {}
        seats: dict[Layer, dict[str, Any]] = {
            Layer.CROSS_MODEL: {} if settings.generative or settings.decision else {"decision": CROSS_MODEL},
            Layer.SAME_MODEL: {"decision": agents, "generative": []}
            if is_local(agents or "")
            else {"decision": None, "generative": [agents]},
        }
        with ExitStack() as stack:
            for layer in filter(layers.__contains__, seats):
                own = settings.model_copy(update=seats[layer])
                self._models[layer] = models = stack.enter_context(closing(SeatedModels(own)))
                self.versions[layer.value] = ", ".join(each.version for each in models.panel.members)
            if Layer.FITTED in layers:
                self._fitted = _fit(settings, remarks)
                self.versions[Layer.FITTED.value] = self._fitted.version
            self.push(stack.pop_all())

    @staticmethod
    def cross_models(settings: Settings) -> list[str]:
        return [*settings.generative, *filter(None, [settings.decision])] or [CROSS_MODEL]

    @property
    def spent(self) -> Usage:
        return sum((each.budget.usage for each in self._models.values()), Usage())

    def seated(self, pipeline: Pipeline, layers: frozenset[Layer]) -> Pipeline:
        if not layers & JUDGES:
            return pipeline
        models = [each for layer, each in self._models.items() if layer in layers]
        return replace(
            pipeline,
            history=HistoryJudges(precedent=self._fitted if Layer.FITTED in layers else _Waiver()),
            models=cast(SeatedModels, _InTurn(models)) if models else None,
        )


def _fit(settings: Settings, remarks: Remarks) -> BatchJudge:
    # A history of messages has no tool call in it, and a new rule would otherwise be held unread.
    own: dict[str, Any] = {"kind": Kind.ACTION, "new_rules": "judge"}
    if not (settings.history and settings.manifest):
        own["manifest"] = DATA / "chain.toml"
    if not settings.history:
        own["max_miss"] = settings.max_miss or _MAX_MISS
    judges = make_history_judges(settings.history or MESSAGES, settings.model_copy(update=own), remarks)
    return cast(BatchJudge, judges.precedent)


class _Waiver:
    """Makes up the quorum and passes everything, so that a lone, unqualified model decides. Only the lab has it."""

    seat = Seat(judge="lab waiver", role=Role.PRECEDENT, qualified=True)
    version = "1"

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        return [Evaluation(judge=self.seat.judge, disposition=Disposition.PASS) for _ in cases]


class _InTurn:
    """Settings have room for one decision model, and an arm may seat two."""

    def __init__(self, benches: Sequence[SeatedModels]) -> None:
        self._benches = benches
        self.panel = Panel(members=[member for each in benches for member in each.panel.members])

    def hear(self, hearings: list[Hearing]) -> list[Hearing]:
        return reduce(lambda heard, bench: bench.hear(heard), self._benches, hearings)
