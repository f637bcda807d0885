"""One cap on a run's spending, however many gates and agents it opens."""

from dataclasses import dataclass

from demur import kinds
from demur.core.decision import Usage
from demur.files.reading.documents import Warnings
from demur.judges.backends.requests import ModelError
from demur.judges.backends.spending import Budget
from demur.judges.models.configured import ModelJudges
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


def capped_judges(settings: Settings, cap: Budget | None) -> ModelJudges:
    exam = kinds.of(settings.kind).exam(settings, Warnings())
    return ModelJudges(settings, exam, Share(whole=cap or cap_of(settings)))


def cap_of(settings: Settings) -> Budget:
    return Budget(max_calls=settings.max_calls, max_cost=settings.max_cost)


def why_spent(cap: Budget) -> str:
    """Empty while there is room."""
    try:
        cap.require_room()
    except ModelError as error:
        return error.detail
    return ""
