"""Counts what model calls use, and stops them at the operator's caps."""

from dataclasses import dataclass, field

from demur.core.decision import Usage
from demur.core.findings import Code
from demur.judges.backends.requests import ModelError


@dataclass
class Meter:
    usage: Usage = field(default_factory=Usage)
    draw: int = 0
    """The lab's way to ask again: equal requests share a cached reply only within one draw."""

    def add(self, usage: Usage) -> None:
        self.usage += usage


@dataclass
class Budget(Meter):
    """Shared by all models for as long as the gate lives. Calls already under way may overshoot `max_cost`."""

    max_calls: int | None = None
    max_cost: float | None = None

    def require_room(self) -> None:
        if self.max_calls is not None and self.usage.calls >= self.max_calls:
            raise ModelError(Code.SPENDING_CAP, f"max_calls is {self.max_calls}")
        if self.max_cost is not None:
            if self.usage.cost_usd is None:
                raise ModelError(Code.SPENDING_CAP, "a model has no known price; set max_calls, not max_cost")
            if self.usage.cost_usd >= self.max_cost:
                raise ModelError(Code.SPENDING_CAP, f"max_cost is ${self.max_cost:g}")
