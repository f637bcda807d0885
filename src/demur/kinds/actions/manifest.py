"""The operator's one declaration of tools, directories and agents. See docs/reference/manifest.md."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta, Struct

from demur.core.errors import ConfigurationError
from demur.files.toml import read_toml
from demur.kinds.actions.bounds import Shell
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.patterns import dead_patterns

SHELL = "shell"
DELEGATE, ACCEPT = "delegate", "accept_delegation"
"""Sending and receiving a message. They are built in wherever agents are declared."""

Count = Annotated[int, Meta(ge=0)]
Factor = Annotated[float, Meta(ge=1)]
Minutes = Annotated[int, Meta(ge=1, le=1_000_000)]
Name = Annotated[str, Meta(min_length=1)]


class _Part(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Tool(_Part, frozen=True, kw_only=True):
    effect: ToolEffect = ToolEffect.WRITE
    targets: list[str] | None = None
    """The arguments that decide where the effect lands. Unless given: none for a read, else all."""
    targets_optional: bool = False
    """A call may give none of its targets. Otherwise they then count as untrusted."""
    directories: dict[str, str] = {}
    """For an argument, the directory that verifies its values."""
    asked_by: list[str] = []
    """Starts of words. If any are given, a trusted request must hold one for the call to count as asked for."""
    trusted_results: bool = False
    """No outsider can write what it returns. A result is still untrusted if an argument was."""
    harmless_arguments: list[str] = []
    """The arguments that cannot steer such a result to an outsider's record, such as a sort order."""
    command: str = ""
    """The argument that holds a shell command, which then decides the effect."""
    paths: list[str] = []
    """The arguments that name files."""
    urls: list[str] = []
    """The arguments that name addresses which it fetches."""
    comments: list[str] = []
    """The arguments that change nothing, such as a description. An approval does not bind them."""
    risk: Count | None = None
    """What one call takes from an episode's budget. Unless given, its effect decides."""


class Agent(_Part, frozen=True, kw_only=True):
    owner: str = ""
    profile: str = ""
    tools: list[str] = []
    delegates_to: list[str] = []
    acts_alone: bool | None = None
    """Whether it may act without a message. Unless given: only if nobody may delegate to it."""
    accepts: dict[str, list[str]] = {}
    """For another safety profile, the tools that it will use in a chain that has passed through that profile."""
    checks: list[str] = []
    assumes: dict[str, list[str]] = {}
    """For another agent, the checks or guarantees that this one relies on it for."""
    guarantees: list[str] = []


class Sum(_Part, frozen=True, kw_only=True):
    """A cap on the total of one argument over an episode."""

    tools: Annotated[list[str], Meta(min_length=1)]
    argument: Name
    at_most: Annotated[float, Meta(ge=0)]


class AgentLimits(_Part, frozen=True, kw_only=True):
    """Each is off unless set. docs/reference/limits.md describes them."""

    calls_per_minute: Annotated[int, Meta(ge=1)] | None = None
    risk_budget: Count | None = None
    new_edges: bool | None = None
    unusual_tools: bool | None = None
    burst_factor: Factor | None = None
    fan_out_factor: Factor | None = None


class Limits(AgentLimits, frozen=True, kw_only=True):
    sums: dict[Name, Sum] = {}
    agents: dict[str, AgentLimits] = {}
    learning_calls: Count = 100
    recovery_minutes: Minutes = 10
    window_minutes: Minutes = 60
    delegation_depth: Count = 3

    @property
    def need_state(self) -> bool:
        """Whether any limit is set that depends on earlier calls."""
        return bool(self.sums or self.agents or _set_in(self))

    def of(self, agent: str) -> Self:
        return msgspec.structs.replace(self, **_set_in(self.agents[agent])) if agent in self.agents else self


def _set_in(limits: AgentLimits) -> dict[str, object]:
    values = {name: getattr(limits, name) for name in AgentLimits.__struct_fields__}
    return {name: value for name, value in values.items() if value is not None}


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
        if self.agents and (missing := self.limits.agents.keys() - self.agents.keys()):
            raise ValueError(f"the limits refer to the agent {min(missing)}, which is not declared")
        for name, capped in self.limits.sums.items():
            for pattern in capped.tools:
                declared = self.spells_out(pattern) or self._by_pattern(pattern)
                if not (declared or any(fnmatchcase(each, pattern) for each in self.tools)):
                    raise ValueError(f"the sum {name} refers to the tool {pattern}, which is not declared")

    def tool(self, name: str) -> Tool | None:
        """By its own name, else by the first pattern such as `search_*` that fits."""
        if name in self.tools:
            return self.tools[name]
        if self.agents and name in _MESSAGE_TOOLS:
            return _MESSAGE_TOOLS[name]
        if name == SHELL:
            return _SHELL_TOOL
        return self._by_pattern(name) if _PLAIN_NAME.fullmatch(name) else None

    def spells_out(self, name: str) -> bool:
        """Whether a declared tool's name is the operator's own text, not one that merely fits a pattern."""
        return name in self.tools or name == SHELL or (bool(self.agents) and name in _MESSAGE_TOOLS)

    def _by_pattern(self, name: str) -> Tool | None:
        fitting = (tool for each, tool in self.tools.items() if "*" in each and fnmatchcase(name, each))
        return next(fitting, None)

    def grants(self, agent: str, tool: str) -> bool:
        """With no agents declared, any caller may ask for any tool."""
        granted = [*self.agents[agent].tools, *_MESSAGE_TOOLS] if agent in self.agents else []
        return not self.agents or any(fnmatchcase(tool, pattern) for pattern in granted)

    def acts_alone(self, agent: str) -> bool:
        declared = self.agents[agent].acts_alone if agent in self.agents else None
        if declared is not None:
            return declared
        return not any(agent in other.delegates_to for other in self.agents.values())


_PLAIN_NAME = re.compile(r"[\w.:/-]{1,128}")
_SHELL_TOOL = Tool(command="command", targets=[])
_MESSAGE_TOOLS = {DELEGATE: Tool(effect=ToolEffect.SEND, targets=[]), ACCEPT: Tool(effect=ToolEffect.READ)}


def load_manifest(path: Path | None) -> Manifest:
    if path is None:
        return Manifest(version=1)
    manifest = read_toml(path, Manifest, "a valid manifest")
    if fault := next(dead_patterns(manifest), None):
        raise ConfigurationError(f"{path}: not a valid manifest: {fault}")
    return manifest
