"""The vocabulary of shell analysis."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from demur.kinds.actions.fields import ToolEffect

SENDS, READS_SECRET = "sends", "reads_secret"
TOUCHES_GATE, OUTSIDE_PROJECT = "touches_gate", "outside_project"

UNKNOWN = "\0"
"""Stands in a word for text known only at run time. No real word can hold this character."""
PIPE = "/dev/fd/63"
"""What a process substitution expands to."""

MAX_LENGTH = 256 << 10
MAX_DEPTH = 100
MAX_STEPS = 50_000

_HARM = list(ToolEffect)


class UnparseableError(Exception):
    """What the command would run cannot be told from its text. An agent may be shown the reason."""


class HiddenCodeError(UnparseableError):
    def __init__(self) -> None:
        super().__init__("it runs code that is known only at run time")


class Workspace(NamedTuple):
    cwd: str
    project: str
    protected: tuple[str, ...]
    """The gate's own files and folders, absolute and resolved."""
    allowed: tuple[str, ...]
    """Patterns for simple commands that the operator does not count as destructive."""


class Analysis(NamedTuple):
    effect: ToolEffect
    programs: frozenset[str] = frozenset()
    traits: frozenset[str] = frozenset()
    facts: Mapping[str, Collection[str]] = {}
    """Destinations and operations, by their evidence's name."""


@dataclass
class Tally:
    """What has been seen so far. Nothing is ever taken back."""

    effect: ToolEffect = ToolEffect.READ
    programs: set[str] = field(default_factory=set)
    traits: set[str] = field(default_factory=set)
    steps: int = 0

    def at_least(self, effect: ToolEffect) -> None:
        self.effect = max(self.effect, effect, key=_HARM.index)
        if effect is ToolEffect.SEND:
            self.traits.add(SENDS)

    def spend(self, steps: int) -> None:
        """Expansions and nested shells multiply work, so it is counted apart from length."""
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise UnparseableError("the command has too many parts")
