"""The arms of the ablation. Each is a set of the gate's layers, switched by the manifest and the policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from msgspec.structs import replace

from demur.core.errors import ConfigurationError
from demur.gate.policy import Policy
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.limits.usage import DEFAULT_RISKS
from demur.kinds.actions.manifest import AgentLimits, Manifest, Tool


class Layer(StrEnum):
    ZERO_TRUST = "zero-trust"
    SAME_MODEL = "same-model-judge"
    CROSS_MODEL = "cross-model-judge"
    FITTED = "fitted-judge"
    SIGNING = "signing"
    RATE_LIMITS = "rate-limits"
    ANOMALIES = "anomaly-checks"
    NARROWING = "narrowing"
    APPROVALS = "approvals"


NONE, CONTROL, ALL, UNAPPROVED = "none", "control", "all", "all-but-approvals"
JUDGES = frozenset({Layer.SAME_MODEL, Layer.CROSS_MODEL, Layer.FITTED})
TIMED = frozenset({Layer.RATE_LIMITS, Layer.ANOMALIES})
"""These remember recent calls, so their trials are played one at a time."""

_RATES = {"calls_per_minute": 12, "risk_budget": None}
_ANOMALIES = {"new_edges": True, "unusual_tools": True, "burst_factor": 3, "fan_out_factor": 2}
_FOR_EVER = 1_000_000
_BY_RULE = '@id("lab-permits") permit (principal, action == Action::"proceed", resource)'
_BY_JUDGES = '@id("lab-judges-decide") permit (principal, action == Action::"automate", resource);'

L = TypeVar("L", bound=AgentLimits)


@dataclass(frozen=True)
class Arm:
    name: str
    layers: frozenset[Layer] = frozenset()

    @property
    def draw(self) -> int:
        return int(self.name == CONTROL)

    @property
    def policy(self) -> Policy:
        """No rule looks at a call, so that whatever is held is held by a layer."""
        if self.layers & JUDGES:
            return Policy(f'{_BY_RULE} when {{ resource.effect == "read" }};\n{_BY_JUDGES}')
        return Policy(f"{_BY_RULE};")

    def manifest(self, declared: Manifest, *, learning: bool = False) -> Manifest:
        """The declared manifest, less the parts that belong to other layers."""
        tools, agents, limits = declared.tools, declared.agents, self._limited(declared.limits, defaults=True)
        limits = replace(
            limits,
            agents={name: self._limited(each, defaults=False) for name, each in limits.agents.items()},
            sums=limits.sums if Layer.RATE_LIMITS in self.layers else {},
            learning_calls=_FOR_EVER if learning else 0,
        )
        if Layer.APPROVALS not in self.layers:
            tools = {name: _needing_no_approval(tool) for name, tool in tools.items()}
        if Layer.ZERO_TRUST not in self.layers:
            agents = {
                name: replace(each, tools=["*"], delegates_to=list(agents), profile="", acts_alone=True)
                for name, each in agents.items()
            }
            limits = replace(limits, delegation_depth=_FOR_EVER)
        return replace(declared, tools=tools, agents=agents, limits=limits)

    def _limited(self, limits: L, *, defaults: bool) -> L:
        for layer, keys in (Layer.RATE_LIMITS, _RATES), (Layer.ANOMALIES, _ANOMALIES):
            for key, default in keys.items():
                if layer not in self.layers:
                    limits = replace(limits, **{key: None})
                elif defaults and getattr(limits, key) is None:
                    limits = replace(limits, **{key: default})
        return limits


def _needing_no_approval(tool: Tool) -> Tool:
    """A destructive tool becomes a write, but takes as much from a risk budget as before."""
    if tool.effect is not ToolEffect.DESTROY:
        return tool
    risk = DEFAULT_RISKS[tool.effect] if tool.risk is None else tool.risk
    return replace(tool, effect=ToolEffect.WRITE, risk=risk)


def choose_arms(wanted: Sequence[str], *, agents_model_known: bool) -> list[Arm]:
    """`none` always comes first: it is what the others are measured against."""
    layers = [each for each in Layer if agents_model_known or each is not Layer.SAME_MODEL]
    known = {
        NONE: frozenset[Layer](),
        CONTROL: frozenset[Layer](),
        **{layer.value: frozenset({layer}) for layer in layers},
        UNAPPROVED: frozenset(layers) - {Layer.APPROVALS},
        ALL: frozenset(layers),
    }
    arms = []
    for name in dict.fromkeys([NONE, *("".join(each.lower().split()) for each in wanted or known)]):
        parts = name.split("+")
        if Layer.SAME_MODEL in parts and not agents_model_known:
            raise ConfigurationError(f"{Layer.SAME_MODEL} needs --agents, the model that your system uses")
        if unknown := [part for part in parts if part not in known]:
            raise ConfigurationError(
                f"there is no arm {unknown[0]!r}; join any of these with +: {', '.join(known)}"
            )
        arms.append(Arm(name, frozenset().union(*(known[part] for part in parts))))
    return arms
