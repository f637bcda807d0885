"""Adds the hook to a Claude Code settings file, and takes it out, leaving all else as it was."""

import json
import os
import re
import shlex
import stat
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from demur.core.errors import ConfigurationError
from demur.files.writing import replace_file
from demur.integrations.hooks.hook import DEADLINE_SECONDS

FAILS_CLOSED_FROM = (2, 1, 295)

_OURS = re.compile(r"""(?:^|[\s/\\'"])demur(?:\.exe)?['"]? hook claude-code(?:\s|$)""")


def settings_file(project: Path | None) -> Path:
    if project is None:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"
    if not project.is_dir():
        raise ConfigurationError(f"{project}: no such folder")
    # Not the shared settings.json: the command holds this machine's paths.
    return project.absolute() / ".claude" / "settings.local.json"


def install(path: Path, options: Sequence[str], *, observe: bool) -> None:
    # -E and -P keep the project's folder and environment from supplying a `demur` package of their own.
    command = shlex.join([sys.executable, "-E", "-P", "-m", "demur", "hook", "claude-code", *options])
    hook = {"type": "command", "timeout": DEADLINE_SECONDS + 5}
    # The shell's part covers a Python that cannot start, on versions that do not know `onFailure`.
    hook |= (
        {"command": f"{command} --observe || true"}
        if observe
        else {"command": f"{command} || exit 2", "onFailure": "block"}
    )
    settings = _read(path)
    groups = settings.setdefault("hooks", {}).setdefault("PreToolUse", [])
    ours = {"matcher": "*", "hooks": [hook]}
    others = _without_ours(groups)
    if [group for group in groups if group != ours] != others or groups.count(ours) != 1:
        groups[:] = [*others, ours]
        _write(path, settings)


def uninstall(path: Path) -> bool:
    """Whether the hook was there."""
    settings = _read(path)
    groups = settings.get("hooks", {}).get("PreToolUse", [])
    if (others := _without_ours(groups)) == groups:
        return False
    groups[:] = others
    if not others:
        del settings["hooks"]["PreToolUse"]
    if not settings["hooks"]:
        del settings["hooks"]
    _write(path, settings)
    return True


def warnings(path: Path) -> list[str]:
    """Reasons why an installed hook might not stop a call."""
    found = []
    if _read(path).get("disableAllHooks"):
        found.append(f"{path} sets disableAllHooks, so the hook will not run")
    version, needed = _claude_version(), ".".join(map(str, FAILS_CLOSED_FROM))
    if version is None:
        found.append(
            f"could not tell Claude Code's version; before {needed}, a hook that hangs lets the call run"
        )
    elif version < FAILS_CLOSED_FROM:
        found.append(
            f"Claude Code {'.'.join(map(str, version))} lets a call run if the hook hangs; upgrade to {needed}"
        )
    return found


def _claude_version() -> tuple[int, ...] | None:
    try:
        printed = subprocess.check_output(
            ["claude", "--version"],  # noqa: S607
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=10,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    version = re.search(rb"(\d+)\.(\d+)\.(\d+)", printed)
    return tuple(map(int, version.groups())) if version else None


def _without_ours(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    kept = []
    for group in groups:
        hooks = group.get("hooks", [])
        others = [hook for hook in hooks if not _OURS.search(str(hook.get("command")))]
        if others == hooks:
            kept.append(group)
        elif others:
            kept.append(group | {"hooks": others})
    return kept


def _read(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_text(encoding="utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"{path}: not valid JSON, so it was left alone: {error}") from error
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    groups: Any = hooks.get("PreToolUse", []) if isinstance(hooks, dict) else None
    if not (_are_objects(groups) and all(_are_objects(group.get("hooks", [])) for group in groups)):
        raise ConfigurationError(f"{path}: hooks.PreToolUse is not a list of matchers, so it was left alone")
    return dict(settings)


def _are_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _write(path: Path, settings: dict[str, Any]) -> None:
    """Atomically, through a link if the file is one, and with the mode it had: settings may hold keys."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    replace_file(path, text.encode(errors="backslashreplace"), mode=mode)
