"""The vocabulary of shell analysis."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from demur.kinds.actions.bounds import Shell
from demur.kinds.actions.fields import ToolEffect

SENDS, READS_SECRET = "sends", "reads_secret"
TOUCHES_GATE, OUTSIDE_PROJECT = "touches_gate", "outside_project"
NOT_UNDERSTOOD, PERSISTS, RUNS_DOWNLOAD = "not_understood", "persists", "runs_download"
CHANGES_REMOTE, UNKNOWN_DESTINATION, AFTER_SECRET = "changes_remote", "unknown_destination", "after_secret"
DESTROYS = "destroys"
"""An effect to policy, and never a trait."""

UNKNOWN = "\0"
"""Stands in a word for text known only at run time. No real word can hold this character."""
DOWNLOADED = UNKNOWN + "download"
"""Stands for text that came from the network."""
ENVIRONMENT = "the environment"
"""The name of the secret that a dump of every variable gives."""
PIPE = "/dev/fd/63"
"""What a process substitution expands to."""

MAX_LENGTH = 256 << 10
MAX_DEPTH = 100
MAX_STEPS = 50_000

_HARM = list(ToolEffect)


class UnparseableError(Exception):
    """What the command would run cannot be told from its text. An agent may be shown the reason."""

    part = ""


class HiddenCodeError(UnparseableError):
    def __init__(self) -> None:
        super().__init__("it runs code that is known only at run time")


class Workspace(NamedTuple):
    cwd: str
    project: str
    protected: tuple[str, ...]
    """The gate's own files and folders, absolute and resolved."""
    bounds: Shell = Shell()
    memory: Path | None = None
    """The folder in which the agent's session is remembered, if it is."""


class Concern(NamedTuple):
    """One reason why a call is not plainly in bounds."""

    trait: str
    part: str
    """Of the command, as the agent wrote it."""
    cause: str
    allowance: str = ""


class Analysis(NamedTuple):
    effect: ToolEffect
    programs: frozenset[str] = frozenset()
    traits: frozenset[str] = frozenset()
    facts: Mapping[str, Collection[str]] = {}
    """Destinations and operations, by their evidence's name."""
    concerns: Collection[Concern] = ()


class Secret(NamedTuple):
    name: str
    """A variable, or the command that prints it."""
    part: str


@dataclass
class Tally:
    """What has been seen so far. Only `secrets` is ever taken back."""

    effect: ToolEffect = ToolEffect.READ
    programs: set[str] = field(default_factory=set)
    facts: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    concerns: dict[Concern, None] = field(default_factory=dict)
    secrets: list[Secret] = field(default_factory=list)
    """Those in hand. One that goes straight to where it belongs is dropped; the rest count as read."""
    sends: bool = False
    steps: int = 0

    def at_least(self, effect: ToolEffect) -> None:
        self.effect = max(self.effect, effect, key=_HARM.index)
        self.sends = self.sends or effect is ToolEffect.SEND

    def spend(self, steps: int) -> None:
        """Expansions and nested shells multiply work, so it is counted apart from length."""
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise UnparseableError("the command has too many parts")
