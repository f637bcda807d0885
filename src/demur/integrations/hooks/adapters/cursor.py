"""Cursor. Its `preToolUse` covers every tool, but does not enforce an `ask`."""

import os

from demur.core.errors import InputError
from demur.integrations.hooks.adapters.base import (
    Adapter,
    Json,
    call,
    file_command,
    optional_text,
    text,
    without,
)

# Cursor documents the arguments of Shell alone, so both of the names in use are taken.
_PATH = ("file_path", "path")
_FOLDER = ("working_directory", "cwd")


class Cursor(Adapter):
    name, title = "cursor", "Cursor"
    events = ("preToolUse",)
    project_settings = ".cursor/hooks.json"
    empty_settings = {"version": 1, "hooks": {}}  # noqa: RUF012

    def calls(self, tool: str, arguments: Json, event: Json) -> list[Json]:
        cwd = self.context(event)["cwd"]
        if tool == "Shell":
            folder = optional_text(arguments, *_FOLDER)
            folder = os.path.join(cwd, os.path.expanduser(folder)) if folder else cwd
            return [call("Bash", without(arguments, *_FOLDER), cwd=folder)]
        if tool in ("Read", "Write"):
            return [call(tool, without(arguments, *_PATH) | {"file_path": text(arguments, *_PATH)})]
        if tool == "Grep":
            return [
                call(tool, without(arguments, *_PATH) | {"path": optional_text(arguments, *_PATH) or cwd})
            ]
        if tool == "Delete":
            return [file_command("rm", os.path.join(cwd, os.path.expanduser(text(arguments, *_PATH))))]
        return []  # Among them `MCP:tool`, which does not name its server.

    def context(self, event: Json) -> Json:
        cwd = optional_text(event, "cwd") or self.project(event)
        return {"session_id": optional_text(event, "conversation_id"), "cwd": cwd}

    def project(self, event: Json) -> str:
        if project := os.environ.get("CURSOR_PROJECT_DIR"):
            return project
        match event.get("workspace_roots"):
            case [str(first), *_] if first:
                return first
        raise InputError("not a PreToolUse event: it names no workspace; open a folder")

    def permit(self) -> Json:
        """With `failClosed`, silence counts as a failure."""
        return {"permission": "allow"}

    def deny(self, event: Json, reason: str) -> Json:
        return {"permission": "deny", "user_message": reason, "agent_message": reason}

    def user_files(self) -> list[str]:
        return [os.path.expanduser("~/.cursor/hooks.json")]

    def entry(self, command: str, seconds: int, *, enforcing: bool) -> Json:
        return {"command": command, "timeout": seconds, "failClosed": enforcing}
