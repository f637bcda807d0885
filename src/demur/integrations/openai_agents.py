"""The OpenAI Agents SDK: `Agent(..., tools=[guard(tool) for tool in tools])`."""

import asyncio
import copy
import json
from typing import Any

from demur.core.decision import Outcome
from demur.core.errors import ConfigurationError, InputError, missing_extra
from demur.files.reading.json_stream import json_object
from demur.integrations.episode import ActionStopped, Proposal, current_episode, for_agent
from demur.integrations.values import as_json

try:
    from agents import FunctionTool, RunContextWrapper
    from agents.tool_context import ToolContext
except ImportError as error:
    raise missing_extra("this adapter", "openai-agents") from error

__all__ = ["guard"]


def guard(tool: FunctionTool) -> FunctionTool:
    """A copy of a function tool, behind the gate of the current `Episode`."""
    if not isinstance(tool, FunctionTool):
        raise ConfigurationError(f"only a FunctionTool can be guarded, not a {type(tool).__name__}")
    if callable(tool.needs_approval):
        raise ConfigurationError(f"{tool.name} has its own needs_approval function; move that rule to policy")

    async def needs_approval(_: RunContextWrapper[Any], arguments: dict[str, Any], call_id: str) -> bool:
        episode = current_episode()
        try:
            proposal = Proposal(tool.qualified_name, as_json(arguments), call_id)
            outcome = (await asyncio.to_thread(episode.screen, proposal)).outcome
        except InputError:
            return False  # No person could approve it; `invoke` refuses it and tells the model why.
        return outcome is Outcome.REVIEW or (outcome is Outcome.PERMIT and tool.needs_approval is True)

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        episode = current_episode()
        try:
            proposal = Proposal(tool.qualified_name, as_json(json_object(text or "{}")), context.tool_call_id)
            await asyncio.to_thread(episode.admit, proposal)
        except (ActionStopped, InputError) as stop:
            return for_agent(stop)
        # Written out again, so that no other parser can find another call in the model's text.
        result = await tool.on_invoke_tool(context, json.dumps(proposal.arguments))
        episode.record(proposal, result)
        return result

    guarded = copy.copy(tool)
    guarded.needs_approval, guarded.on_invoke_tool = needs_approval, invoke
    return guarded
