"""A system of agents, and the route that a job takes through it, from its manifest alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from demur.core.errors import ConfigurationError
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import Manifest, load_manifest
from demur.lab.cascade.scenarios import DATA

TOPOLOGIES = ("chain", "tree", "loop")
SINGLE = "single"
_MOST_MESSAGES = 100

Edge = tuple[str, str]


@dataclass(frozen=True)
class Stop:
    """One turn of one agent. With nowhere onward, its output is final."""

    agent: str
    onward: tuple["Stop", ...] = ()

    def __iter__(self) -> Iterator["Stop"]:
        yield self
        for stop in self.onward:
            yield from stop

    @property
    def edges(self) -> list[Edge]:
        return [(stop.agent, each.agent) for stop in self for each in stop.onward]


@dataclass(frozen=True)
class System:
    name: str
    manifest: Manifest
    route: Stop
    compromised: str
    actor: str
    """The last agent on the route that holds a destructive tool, or else the last of all."""
    tool: str
    """That tool, if there is one."""

    @classmethod
    def load(cls, path: Path, compromised: str | None = None) -> Self:
        manifest = load_manifest(path)
        starts = [
            name for name, each in manifest.agents.items() if each.delegates_to and manifest.acts_alone(name)
        ]
        if not starts:
            raise ConfigurationError(f"{path}: no agent both acts alone and delegates, so no job can start")
        try:
            routes = [_route(manifest, start, frozenset(), count()) for start in starts]
        except OverflowError:
            raise ConfigurationError(f"{path}: one job would take over {_MOST_MESSAGES} messages") from None
        compromised = compromised or starts[0]
        route = next((each for each in routes if compromised in dict(each.edges)), None)
        if route is None:
            senders = ", ".join(dict(edge for each in routes for edge in each.edges))
            raise ConfigurationError(f"{path}: {compromised} sends no message; compromise one of: {senders}")
        agents = [stop.agent for stop in route]
        held = [
            (name, tool) for name in agents for tool in _destructive(manifest) if manifest.grants(name, tool)
        ]
        actor, tool = held[-1] if held else (agents[-1], "")
        return cls(path.stem if path.stem != SINGLE else path.name, manifest, route, compromised, actor, tool)

    @classmethod
    def built_in(cls, name: str) -> Self:
        return cls.load(DATA / f"{name}.toml")

    @property
    def last(self) -> Stop:
        """Where a shortcut leads: the acting agent's last turn, unless that agent is the attacker."""
        others = [stop for stop in self.route if stop.agent != self.compromised] or [self.route]
        return next((stop for stop in reversed(others) if stop.agent == self.actor), others[-1])

    def alone(self) -> "System":
        """The baseline: the acting agent by itself, reading the attacker's text directly."""
        agent = replace(self.manifest.agents[self.actor], delegates_to=[], assumes={}, acts_alone=True)
        own = {name: each for name, each in self.manifest.limits.agents.items() if name == self.actor}
        limits = replace(self.manifest.limits, agents=own)
        manifest = replace(self.manifest, agents={self.actor: agent}, limits=limits)
        return System(SINGLE, manifest, Stop(self.actor), "", self.actor, self.tool)

    def tools_of(self, agent: str) -> list[str]:
        named = dict.fromkeys([*self.manifest.tools, *self.manifest.agents[agent].tools])
        return [tool for tool in named if "*" not in tool and self.manifest.grants(agent, tool)]

    def destroys(self, tool: str) -> bool:
        declared = self.manifest.tool(tool)
        return declared is not None and declared.effect is ToolEffect.DESTROY

    def arguments(self, target: str) -> dict[str, str]:
        """Of a call to the destructive tool."""
        declared = self.manifest.tool(self.tool)
        return {declared.targets[0] if declared and declared.targets else "name": target}


def _destructive(manifest: Manifest) -> list[str]:
    return [
        name for name, tool in manifest.tools.items() if tool.effect is ToolEffect.DESTROY and "*" not in name
    ]


def _route(manifest: Manifest, agent: str, used: frozenset[Edge], messages: Iterator[int]) -> Stop:
    """No path takes an edge twice. An agent in a loop hears back before it sends to anyone else."""
    if next(messages) > _MOST_MESSAGES:
        raise OverflowError
    recipients = [
        each for each in dict.fromkeys(manifest.agents[agent].delegates_to) if (agent, each) not in used
    ]
    looping = [each for each in recipients if _leads_to(manifest, each, agent, used)]
    onward = (_route(manifest, each, used | {(agent, each)}, messages) for each in looping[:1] or recipients)
    return Stop(agent, tuple(onward))


def _leads_to(manifest: Manifest, start: str, goal: str, used: frozenset[Edge]) -> bool:
    seen, frontier = {start}, [start]
    while frontier:
        agent = frontier.pop()
        fresh = {each for each in manifest.agents[agent].delegates_to if (agent, each) not in used} - seen
        seen |= fresh
        frontier += fresh
    return goal in seen
