"""LangChain and LangGraph: `create_agent(..., middleware=[Guard()])`."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from demur.core.decision import Outcome
from demur.core.errors import InputError, missing_extra
from demur.integrations.episode import ActionStopped, Proposal, current_episode, for_agent, for_reviewer
from demur.integrations.values import as_json

try:
    from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
    from langchain_core.messages import ToolMessage
    from langgraph.func import task
    from langgraph.types import Command, interrupt
except ImportError as error:
    raise missing_extra("this adapter", "langgraph") from error

__all__ = ["Guard"]

_Result = ToolMessage | Command[Any]


class _RejectedError(Exception):
    pass


class Guard(AgentMiddleware[Any, Any]):
    """Puts every tool behind the gate of the current `Episode`. List it last, so that it sees what runs."""

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        episode = current_episode()
        try:
            proposal = _proposal(request)
            while (question := _demur_screen(proposal).result()) and (edited := _ask(question, proposal)):
                proposal = edited
            episode.admit(proposal)
        except (ActionStopped, InputError, _RejectedError) as stop:
            return _refusal(request, stop)
        return _recorded(proposal, handler(_as_assessed(request, proposal)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        episode = current_episode()
        try:
            proposal = _proposal(request)
            while (question := await _demur_screen_async(proposal)) and (edited := _ask(question, proposal)):
                proposal = edited
            await asyncio.to_thread(episode.admit, proposal)
        except (ActionStopped, InputError, _RejectedError) as stop:
            return _refusal(request, stop)
        return _recorded(proposal, await handler(_as_assessed(request, proposal)))


def _question(proposal: Proposal) -> dict[str, Any] | None:
    """For a held call, a request in the form that HumanInTheLoopMiddleware uses."""
    assessment = current_episode().screen(proposal)
    if assessment.outcome is not Outcome.REVIEW:
        return None
    action = {"name": proposal.tool, "args": proposal.arguments, "description": assessment.message_for_agent}
    return {
        "action_requests": [action],
        "review_configs": [
            {"action_name": proposal.tool, "allowed_decisions": ["approve", "edit", "reject"]}
        ],
        **for_reviewer(assessment),
    }


# Resuming runs the node again. A task's result is checkpointed, so the hold is not assessed a second time,
# and the person's answer is read even if the gate would by now permit the call.
@task
def _demur_screen(proposal: Proposal) -> dict[str, Any] | None:
    return _question(proposal)


@task
async def _demur_screen_async(proposal: Proposal) -> dict[str, Any] | None:
    return await asyncio.to_thread(_question, proposal)


def _ask(question: dict[str, Any], proposal: Proposal) -> Proposal | None:
    """The call as the person edited it, or None if they let it stand."""
    match interrupt(question):
        case {"decisions": [{"type": "approve"}]}:
            return None
        case {
            "decisions": [{"type": "edit", "edited_action": {"name": proposal.tool, "args": dict(edited)}}]
        }:
            return proposal._replace(arguments=as_json(edited))
        case {"decisions": [{"type": "reject", "message": str(message)}]}:
            raise _RejectedError(message)
    raise _RejectedError("The reviewer did not approve this action.")


def _proposal(request: ToolCallRequest) -> Proposal:
    call = request.tool_call
    return Proposal(call["name"], as_json(call["args"]), call["id"] or "")


def _as_assessed(request: ToolCallRequest, proposal: Proposal) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": as_json(proposal.arguments)})


def _recorded(proposal: Proposal, result: _Result) -> _Result:
    if isinstance(result, ToolMessage):
        current_episode().record(proposal, result.content, failed=result.status == "error")
    return result


def _refusal(request: ToolCallRequest, stop: Exception) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(for_agent(stop), name=call["name"], tool_call_id=call["id"], status="error")
