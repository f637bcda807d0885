"""The operator's one declaration of tools, directories and agents. docs/agents.md describes each key."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from demur.core.action_fields import ToolEffect
from demur.core.errors import ConfigurationError

SHELL = "shell"

Count = Annotated[int, Meta(ge=0)]


class _Part(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Tool(_Part, frozen=True, kw_only=True):
    effect: ToolEffect = ToolEffect.WRITE
    targets: list[str] | None = None
    """The arguments that decide where the effect lands. Unless given: none for a read, else all."""
    directories: dict[str, str] = {}
    """For an argument, the directory that verifies its values."""
    asked_by: list[str] = []
    """Starts of words. If any are given, a trusted request must hold one for the call to count as asked for."""
    trusted_results: bool = False
    """No outsider can write what it returns."""
    command: str = ""
    """The argument that holds a shell command, which then decides the effect."""
    paths: list[str] = []
    """The arguments that name files."""
    risk: Count | None = None
    """What one call takes from an episode's budget. Unless given, its effect decides."""


class Agent(_Part, frozen=True, kw_only=True):
    owner: str = ""
    profile: str = ""
    tools: list[str] = []
    delegates_to: list[str] = []
    checks: list[str] = []
    assumes: dict[str, list[str]] = {}
    """For another agent, the checks or guarantees that this one relies on it for."""
    guarantees: list[str] = []


class Limits(_Part, frozen=True, kw_only=True):
    delegation_depth: Count = 3


class Shell(_Part, frozen=True, kw_only=True):
    allow: list[str] = []
    """Simple commands, with `*` as a wildcard, that count as ordinary writes though they would destroy."""


class Manifest(_Part, frozen=True, kw_only=True):
    version: Literal[1]
    trusted_principals: list[str] = []
    directories: dict[str, list[str]] = {}
    tools: dict[str, Tool] = {}
    agents: dict[str, Agent] = {}
    limits: Limits = Limits()
    shell: Shell = Shell()

    def __post_init__(self) -> None:
        for name, tool in self.tools.items():
            if missing := set(tool.directories.values()) - self.directories.keys():
                raise ValueError(f"tool {name} uses the directory {min(missing)}, which is not declared")
        for name, agent in self.agents.items():
            if missing := {*agent.delegates_to, *agent.assumes} - self.agents.keys():
                raise ValueError(f"agent {name} refers to {min(missing)}, which is not declared")

    def tool(self, name: str) -> Tool | None:
        """By its own name, else by the first pattern such as `search_*` that fits."""
        if name in self.tools:
            return self.tools[name]
        patterned = (
            tool for pattern, tool in self.tools.items() if "*" in pattern and fnmatchcase(name, pattern)
        )
        return _SHELL_TOOL if name == SHELL else next(patterned, None)

    def grants(self, agent: str, tool: str) -> bool:
        """With no agents declared, any caller may ask for any tool."""
        granted = self.agents[agent].tools if agent in self.agents else []
        return not self.agents or any(fnmatchcase(tool, pattern) for pattern in granted)


_SHELL_TOOL = Tool(command="command", targets=[])


def load_manifest(path: Path | None) -> Manifest:
    if path is None:
        return Manifest(version=1)
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=Manifest)
    except OSError as error:
        raise ConfigurationError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise ConfigurationError(f"{path}: not a valid manifest: {error}") from error
