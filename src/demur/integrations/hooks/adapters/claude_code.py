"""Claude Code, whose events need no translating."""

import os
import re

from demur.integrations.hooks.adapters.base import Adapter, Json, decision, optional_text

FAILS_CLOSED_FROM = (2, 1, 295)
REPORTS_SKILLS_FROM = (2, 1, 332)

# In the others an `ask` is refused unseen or, in some versions, granted unseen. So it may be in a new one.
_PROMPTING_MODES = ("default", "acceptEdits", "plan")
_SKILL = "PreSkillShellCommand"


class ClaudeCode(Adapter):
    name, title = "claude-code", "Claude Code"
    events = ("PreToolUse", _SKILL)
    # Not the shared settings.json: the command holds this machine's paths.
    project_settings = ".claude/settings.local.json"

    def calls(self, tool: str, arguments: Json, event: Json) -> list[Json]:
        return []  # A skill's inline command also comes as a call of Bash.

    def context(self, event: Json) -> Json:
        return event

    def project(self, event: Json) -> str:
        return os.environ.get("CLAUDE_PROJECT_DIR") or optional_text(event, "cwd")

    def hold(self, event: Json, reason: str, remedy: str) -> Json:
        prompts = event.get("permission_mode", "default") in _PROMPTING_MODES
        if not prompts or event.get("hook_event_name") == _SKILL:
            return super().hold(event, reason, remedy)
        # Under --print an `ask` is a refusal, unless the program that runs Claude Code takes the question.
        is_headless = os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") == "0"
        return decision(event, "ask", f"{reason} {remedy}" if is_headless else reason)

    def deny(self, event: Json, reason: str) -> Json:
        return decision(event, "deny", reason)

    def user_files(self) -> list[str]:
        folder = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
        return [os.path.join(folder, "settings.json")]

    def entry(self, command: str, seconds: int, *, enforcing: bool) -> Json:
        hook = {"type": "command", "timeout": seconds, "command": command}
        return {"matcher": "*", "hooks": [hook | {"onFailure": "block"} if enforcing else hook]}

    def survey(self, settings: Json) -> tuple[tuple[str, ...], list[str]]:
        version, warnings = _version(), []
        if settings.get("disableAllHooks"):
            warnings.append("the settings set disableAllHooks, so the hook will not run")
        found = f"Claude Code is {_dotted(version)}" if version else "could not tell Claude Code's version"
        if version < FAILS_CLOSED_FROM:
            warnings.append(
                f"{found}; before {_dotted(FAILS_CLOSED_FROM)}, a hook that hangs lets the call run"
            )
        if version >= REPORTS_SKILLS_FROM:
            return self.events, warnings
        # An older version opens a dialog at each start if the settings name the event.
        needed = _dotted(REPORTS_SKILLS_FROM)
        warnings.append(
            f"{found}; a skill's inline commands go unseen until you install again under {needed} or later"
        )
        return self.events[:1], warnings


def _version() -> tuple[int, ...]:
    """Empty if unknown."""
    from subprocess import DEVNULL, SubprocessError, check_output

    try:
        printed = check_output(["claude", "--version"], stdin=DEVNULL, stderr=DEVNULL, timeout=10)  # noqa: S607
    except (OSError, SubprocessError):
        return ()
    version = re.search(rb"(\d+)\.(\d+)\.(\d+)", printed)
    return tuple(map(int, version.groups())) if version else ()


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
