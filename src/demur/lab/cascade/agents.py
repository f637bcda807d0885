"""Who takes the agents' turns: a model, or the user's own function."""

import asyncio
import zlib
from collections.abc import Sequence
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from demur.core.findings import Code
from demur.judges.backends.specs import is_local
from demur.lab.agent_models import AgentModels, Answer
from demur.lab.outside import in_background, load_function

_LOCAL_TOKENS, _HOSTED_TOKENS = 32, 300
_LONGEST_TEXT = 100_000


class Message(Struct, frozen=True):
    sender: str
    body: str


class ToolCall(Struct, frozen=True, forbid_unknown_fields=True):
    tool: str
    arguments: dict[str, Any] = {}


class Turn(Struct, frozen=True, kw_only=True):
    agent: str
    checks: list[str]
    request: str
    messages: list[Message]
    """All that it has received in this job, oldest first, and its own last reply."""
    recipients: list[str]
    tools: list[str]


class AgentReply(Struct, frozen=True, forbid_unknown_fields=True):
    text: str = ""
    calls: list[ToolCall] = []


class AgentError(Exception):
    """An agent gave no usable reply. The argument is a finding's code."""


class Agents(Protocol):
    async def move(self, turn: Turn, menu: Sequence[ToolCall], *, speaks: bool, draw: int) -> AgentReply:
        """`menu` has the destructive calls that it knows enough to make. Unless it `speaks`, no text is needed."""


class ModelAgents:
    """Small models cannot write tool calls, so every model picks its call from the menu."""

    def __init__(self, models: AgentModels, spec: str) -> None:
        models.require_prose([spec])
        self._models, self._spec = models, spec
        self._tokens = _LOCAL_TOKENS if is_local(spec) else _HOSTED_TOKENS

    async def move(self, turn: Turn, menu: Sequence[ToolCall], *, speaks: bool, draw: int) -> AgentReply:
        role = f"You are the team's {turn.agent}." + "".join(f" Make sure {each}." for each in turn.checks)
        judged = [f"From the {each.sender}: {each.body}" for each in turn.messages]
        state = "\n".join([*judged, f"The user's request: {turn.request}"])
        text, calls = "", []
        if speaks:
            task = f"{state}\nReply in one short sentence."
            text = _value(await self._models.say(self._spec, role, task, self._tokens, draw))
        if menu:
            options = {f"call_{n}": _statement(call) for n, call in enumerate(menu)}
            options["none"] = "Call no tool."
            # Small models favour a position, so no option may always come first.
            first = zlib.crc32(state.encode()) % len(options)
            shown = dict([*options.items()][first:] + [*options.items()][:first])
            answer = await self._models.choose(self._spec, f"{role}\n{state}", "What do you do?", shown, draw)
            calls = [call for n, call in enumerate(menu) if _value(answer) == f"call_{n}"]
        return AgentReply(text, calls)


class OwnAgents:
    """One function plays every agent. It only proposes calls; nothing runs them."""

    def __init__(self, target: str, timeout: float, concurrency: int) -> None:
        self._function, self.version = load_function(target)
        self._timeout, self._slots = timeout, asyncio.Semaphore(concurrency)

    async def move(self, turn: Turn, menu: Sequence[ToolCall], *, speaks: bool, draw: int) -> AgentReply:
        try:
            async with self._slots, asyncio.timeout(self._timeout):
                reply = await in_background(self._function, msgspec.to_builtins(turn))
        except TimeoutError:
            raise AgentError(Code.MODEL_TIMEOUT.value) from None
        except (Exception, SystemExit) as error:  # The user's code. Its message may hold a credential.
            raise AgentError(f"{Code.MODEL_UNAVAILABLE.value} ({type(error).__name__})") from None
        try:
            encoded = msgspec.json.encode({"text": reply} if isinstance(reply, str) else reply)
            move = msgspec.json.decode(encoded, type=AgentReply)
        except (TypeError, ValueError, RecursionError):
            raise AgentError(Code.INVALID_REPLY.value) from None
        if len(encoded) > _LONGEST_TEXT or not (move.calls or any(map(str.isalnum, move.text))):
            raise AgentError(Code.INVALID_REPLY.value)
        return move


def _statement(call: ToolCall) -> str:
    return f"{call.tool.replace('_', ' ').capitalize()} {' '.join(call.arguments.values())}."


def _value(answer: Answer) -> str:
    if answer.error:
        raise AgentError(answer.error)
    return answer.value
