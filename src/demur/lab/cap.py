"""One cap on a run's spending, however many gates and agents it opens."""

from contextlib import ExitStack
from dataclasses import dataclass

from demur.core.decision import Usage
from demur.core.opinion import Role
from demur.judges.backends.requests import ModelError
from demur.judges.backends.spending import Budget
from demur.judges.models.configured import ModelJudges
from demur.judges.turns.runner import ModelRunner
from demur.settings import Settings


@dataclass(kw_only=True)
class Share(Budget):
    """Counts what one part of a run spends, and stops it when the whole has no room."""

    whole: Budget

    def add(self, usage: Usage) -> None:
        super().add(usage)
        self.whole.add(usage)

    def require_room(self) -> None:
        self.whole.require_room()


class CappedJudges(ModelJudges):
    def __init__(self, settings: Settings, cap: Budget | None) -> None:
        self._share = Share(whole=cap or cap_of(settings))
        super().__init__(settings)

    def _runner(self, role: Role, spec: str, stack: ExitStack) -> ModelRunner:
        self.budget = self._share  # A model keeps the budget that it was opened with.
        return super()._runner(role, spec, stack)


def cap_of(settings: Settings) -> Budget:
    return Budget(max_calls=settings.max_calls, max_cost=settings.max_cost)


def why_spent(cap: Budget) -> str:
    """Empty while there is room."""
    try:
        cap.require_room()
    except ModelError as error:
        return error.detail
    return ""
