"""Gemini CLI. Its hooks have no documented `ask`, and its events do not say whether anyone is there."""

import os

from demur.core.errors import InputError
from demur.integrations.hooks.adapters.base import Adapter, Json, call, optional_text, renamed, text, without

_FILE_TOOLS = {"read_file": "Read", "write_file": "Write", "replace": "Edit"}
_FOLDER_TOOLS = {"grep_search": "Grep", "search_file_content": "Grep", "glob": "Glob", "list_directory": "LS"}


class Gemini(Adapter):
    name, title = "gemini", "Gemini CLI"
    events = ("BeforeTool",)
    project_settings = ".gemini/settings.json"

    def calls(self, tool: str, arguments: Json, event: Json) -> list[Json]:
        cwd = text(event, "cwd")
        if isinstance(mcp := event.get("mcp_context"), dict):
            return [call(f"mcp__{text(mcp, 'server_name')}__{text(mcp, 'tool_name')}", arguments)]
        if tool == "run_shell_command":
            folder = os.path.normpath(os.path.join(cwd, optional_text(arguments, "dir_path")))
            return [call("Bash", without(arguments, "dir_path"), cwd=folder)]
        if tool in _FILE_TOOLS:
            paths = _meanings(text(arguments, "file_path"), cwd)
            if tool == "replace":
                _refuse_a_search(arguments, paths)
            return [call(_FILE_TOOLS[tool], arguments | {"file_path": path}) for path in paths]
        if tool in _FOLDER_TOOLS:
            rest = renamed(without(arguments, "dir_path"), include_pattern="glob")
            paths = _meanings(optional_text(arguments, "dir_path"), cwd)
            return [call(_FOLDER_TOOLS[tool], rest | {"path": path}) for path in paths]
        if tool == "web_fetch":
            return [call("WebFetch", arguments | {"url": url}) for url in _addresses(arguments)]
        return [call("WebSearch", arguments)] if tool == "google_web_search" else []

    def project(self, event: Json) -> str:
        return os.environ.get("GEMINI_PROJECT_DIR") or text(event, "cwd")

    def deny(self, event: Json, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def user_files(self) -> list[str]:
        folder = os.path.join(os.environ.get("GEMINI_CLI_HOME") or os.path.expanduser("~"), ".gemini")
        return [os.path.join(folder, name) for name in ("settings.json", "trustedFolders.json")]

    def entry(self, command: str, seconds: int, *, enforcing: bool) -> Json:
        hook = {"name": "demur", "type": "command", "timeout": seconds * 1000, "command": command}
        return {"matcher": "*", "hooks": [hook]}

    def survey(self, settings: Json) -> tuple[tuple[str, ...], list[str]]:
        switches = settings.get("hooksConfig")
        is_off = isinstance(switches, dict) and (
            switches.get("enabled") is False or "demur" in (switches.get("disabled") or ())
        )
        return self.events, ["hooksConfig in the settings switches the hook off"] * is_off


def _meanings(path: str, cwd: str) -> list[str]:
    """Gemini CLI drops NULs, and may drop a leading `@` and decode `%2e`. Each result is judged."""
    path = path.replace("\0", "")
    spellings = [path, path[1:].lstrip("/\\")] if path.startswith("@") else [path]
    paths = [os.path.normpath(os.path.join(cwd, each)) for each in spellings]
    if any("%" in each for each in paths):
        from urllib.parse import unquote

        paths += [os.path.normpath(unquote(each)) for each in paths]
    return list(dict.fromkeys(paths))


def _refuse_a_search(arguments: Json, paths: list[str]) -> None:
    """Given a relative path that leads nowhere, `replace` edits any one file whose path ends so."""
    is_relative = not os.path.isabs(arguments["file_path"])
    if is_relative and arguments.get("old_string") != "" and not all(map(os.path.exists, paths)):
        raise InputError("cannot tell which file would be edited; give its absolute path")


def _addresses(arguments: Json) -> list[str]:
    """It fetches every word of the prompt that is one."""
    prompt = optional_text(arguments, "prompt").replace("\ufeff", " ")  # A space, to JavaScript.
    found = [optional_text(arguments, "url"), *(word for word in prompt.split() if "://" in word)]
    return list(dict.fromkeys(filter(None, found)))
