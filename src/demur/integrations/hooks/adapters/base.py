"""What the hook and its installer need to know of a client."""

import os
from abc import ABC, abstractmethod

from demur.core.errors import InputError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Json = dict[str, "Any"]

MOST_CALLS = 500


class Adapter(ABC):
    name: str
    title: str
    events: tuple[str, ...]
    """The hook events that come before a call."""
    project_settings: str
    """The file that `install --project` writes."""
    empty_settings: Json = {}  # noqa: RUF012

    def translate(self, event: Json) -> list[Json]:
        """One PreToolUse event for each thing that the call does."""
        if (name := event.get("hook_event_name", self.events[0])) not in self.events:
            raise InputError(f"not a PreToolUse event: {self.title} sends no {str(name)[:50]} before a call")
        if not isinstance(arguments := event.get("tool_input"), dict):
            raise InputError("not a PreToolUse event: tool_input is not an object")
        tool = text(event, "tool_name")
        calls = self.calls(tool, arguments, event) or [call(tool, arguments)]
        if len(calls) > MOST_CALLS:
            raise InputError(f"the call touches more than {MOST_CALLS} files or addresses; split it")
        # With an id, a request that is sent twice spends an approval once.
        use = optional_text(event, "tool_use_id") or os.urandom(8).hex()
        shared = self.context(event) | {"hook_event_name": "PreToolUse", "client": self.name}
        return [shared | each | {"tool_use_id": f"{use}:{n}" if n else use} for n, each in enumerate(calls)]

    @abstractmethod
    def calls(self, tool: str, arguments: Json, event: Json) -> list[Json]:
        """The call in Claude Code's tools. With none, it keeps its own name, which a manifest may declare."""

    def context(self, event: Json) -> Json:
        return {"session_id": optional_text(event, "session_id"), "cwd": text(event, "cwd")}

    @abstractmethod
    def project(self, event: Json) -> str:
        """The folder that the client was started in, wherever the call runs."""

    def permit(self) -> Json | None:
        """Silence, which leaves the client's own prompts in force."""
        return None

    def hold(self, event: Json, reason: str, remedy: str) -> Json:
        """A denial, unless the client is sure to ask a person."""
        return self.deny(event, f"{reason} {remedy}")

    @abstractmethod
    def deny(self, event: Json, reason: str) -> Json: ...

    @abstractmethod
    def user_files(self) -> list[str]:
        """Those that could switch the hook off in every project. `install` writes the first."""

    @abstractmethod
    def entry(self, command: str, seconds: int, *, enforcing: bool) -> Json:
        """What the settings list under each event."""

    def survey(self, settings: Json) -> tuple[tuple[str, ...], list[str]]:
        """The events to register on this machine, and reasons why the hook might not stop a call."""
        return self.events, []


def call(tool: str, arguments: Json, **context: str) -> Json:
    return {"tool_name": tool, "tool_input": arguments, **context}


def file_command(program: str, *paths: str) -> Json:
    """Claude Code has no tool that deletes or moves."""
    import shlex

    return call("Bash", {"command": shlex.join([program, "--", *paths])})


def decision(event: Json, verdict: str, reason: str) -> Json:
    """Claude Code's reply, which Codex shares."""
    output = {
        "hookEventName": event.get("hook_event_name", "PreToolUse"),
        "permissionDecision": verdict,
        "permissionDecisionReason": reason,
    }
    return {"hookSpecificOutput": output}


def renamed(arguments: Json, **names: str) -> Json:
    """An argument that already bore one of the new names is dropped: the client would not have used it."""
    return {names.get(key, key): value for key, value in arguments.items() if key not in names.values()}


def without(arguments: Json, *names: str) -> Json:
    return {key: value for key, value in arguments.items() if key not in names}


def text(record: Json, *names: str) -> str:
    if not (value := optional_text(record, *names)):
        raise InputError(f"not a PreToolUse event: it has no {names[0]}")
    return value


def optional_text(record: Json, *names: str) -> str:
    """A client's versions may differ on the name. Two values would leave us to guess which it uses."""
    values = [record[name] for name in names if record.get(name) not in (None, "")]
    if not all(isinstance(value, str) and value == values[0] for value in values):
        raise InputError(f"not a PreToolUse event: {names[0]} is not one piece of text")
    return str(values[0]) if values else ""
