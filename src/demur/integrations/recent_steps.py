"""The part of an episode's history that goes with each call."""

from collections import deque
from typing import Any

from demur.core.errors import InputError
from demur.files.reading.fields import flatten
from demur.integrations.values import as_json

MAX_CHARACTERS = 64_000
"""Of names and values. It is far inside the reader's limits, and leaves a model judge room for the call."""

_LEFT_OUT = {"result": "(a result that was too large, or not data, is left out)"}
# At least as long and as deep as the path that the reader gives any step.
_UNDER = f"history[{MAX_CHARACTERS}]"


class RecentSteps:
    """Steps are kept or dropped whole.

    A cut result could name `a@b.co` where it said `a@b.com`, and a result without its arguments could
    pass off an echo as the tool's own word. Dropping a whole step only takes trust away.
    """

    def __init__(self) -> None:
        self._steps: deque[tuple[dict[str, Any], int]] = deque()
        self._characters = 0

    def add(self, tool: str, arguments: dict[str, Any], result: object) -> None:
        try:
            step = {"tool": tool, "arguments": arguments, "result": as_json(result)}
            size = _size(step)
        except InputError:
            size = MAX_CHARACTERS + 1
        if size > MAX_CHARACTERS:
            step, size = _LEFT_OUT, _size(_LEFT_OUT)
        self._steps.append((step, size))
        self._characters += size
        while self._characters > MAX_CHARACTERS:
            self._characters -= self._steps.popleft()[1]

    def as_history(self) -> list[dict[str, Any]]:
        return [step for step, _ in self._steps]


def _size(step: dict[str, Any]) -> int:
    # Empty values have no field, but are still walked on every call.
    names = sum(map(len, flatten({_UNDER: [step]})[0]))
    return names + len(repr(step))
