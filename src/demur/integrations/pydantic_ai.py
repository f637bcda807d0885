"""Pydantic AI: `Agent(..., capabilities=[Guard()])`."""

import asyncio
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ApprovalRequired, RunContext, ToolFailed
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from demur.core.decision import Outcome
from demur.core.errors import InputError
from demur.integrations.episode import ActionStopped, Proposal, current_episode, for_agent, for_reviewer
from demur.integrations.values import as_json

__all__ = ["Guard"]


@dataclass
class Guard(AbstractCapability[Any]):
    """Puts every tool that the agent runs behind the gate of the current `Episode`."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # A toolset rather than a hook, since a later hook could still change the arguments.
        return _GuardedToolset(toolset)


class _GuardedToolset(WrapperToolset[Any]):
    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        episode = current_episode()
        try:
            proposal = Proposal(name, _as_in_schema(as_json(tool_args), tool), ctx.tool_call_id or "")
            await asyncio.to_thread(episode.admit, proposal)
        except ActionStopped as stop:
            if stop.assessment.outcome is Outcome.REVIEW and not ctx.tool_call_approved:
                raise ApprovalRequired(for_reviewer(stop.assessment)) from stop
            raise ToolFailed(str(stop)) from stop
        except InputError as error:
            raise ToolFailed(for_agent(error)) from error
        result = await super().call_tool(name, tool_args, ctx, tool)
        episode.record(proposal, result, defaults=_defaults_in(proposal.arguments, tool))
        return result


def _defaults_in(arguments: dict[str, Any], tool: ToolsetTool[Any]) -> list[str]:
    """Validation has filled them in."""
    declared = tool.tool_def.parameters_json_schema.get("properties", {})
    defaults = {name: each.get("default") for name, each in declared.items() if isinstance(each, dict)}
    return [name for name, value in defaults.items() if value is not None and arguments.get(name) == value]


def _as_in_schema(arguments: dict[str, Any], tool: ToolsetTool[Any]) -> dict[str, Any]:
    """A tool whose one parameter is a model shows that model's fields as its own, and so must the gate."""
    while source := getattr(tool, "source_tool", None):
        tool = source
    function = getattr(tool, "call_func", None)
    sole = getattr(getattr(function, "__self__", None), "single_arg_name", None)
    return arguments[sole] if sole and isinstance(arguments.get(sole), dict) else arguments
