"""Codex. It takes Claude Code's replies, but runs the call after an `ask`."""

import os

from demur.integrations.hooks.adapters.base import Adapter, Json, call, decision, text
from demur.integrations.hooks.adapters.patches import patch_calls


class Codex(Adapter):
    name, title = "codex", "Codex"
    events = ("PreToolUse",)
    project_settings = ".codex/hooks.json"

    def calls(self, tool: str, arguments: Json, event: Json) -> list[Json]:
        if event.get("tool_target_is_remote"):
            # Its paths are not this machine's, so it must not be judged as a local command.
            return [call("RemoteBash", arguments)] if tool == "Bash" else []
        if tool == "apply_patch":
            return patch_calls(text(arguments, "command"), text(event, "cwd"))
        if tool == "view_image":
            return [call("Read", {"file_path": text(arguments, "path")})]
        return []

    def project(self, event: Json) -> str:
        """The event's `cwd` is the command's `workdir`, which the model picks. Hooks start in the project."""
        return os.getcwd()

    def deny(self, event: Json, reason: str) -> Json:
        return decision(event, "deny", reason)

    def user_files(self) -> list[str]:
        return _files(os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex"))

    def entry(self, command: str, seconds: int, *, enforcing: bool) -> Json:
        return {"matcher": "*", "hooks": [{"type": "command", "timeout": seconds, "command": command}]}

    def survey(self, settings: Json) -> tuple[tuple[str, ...], list[str]]:
        return self.events, [
            "Codex skips a new or changed hook until you trust it: start Codex, and open /hooks"
        ]


def _files(folder: str) -> list[str]:
    """config.toml holds the switch for hooks, and the record of which are trusted."""
    return [os.path.join(folder, name) for name in ("hooks.json", "config.toml")]
