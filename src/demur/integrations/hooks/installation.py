"""Adds the hook to a client's settings file, and takes it out, leaving all else as it was."""

import json
import re
import shlex
import stat
import sys
from collections.abc import Sequence
from pathlib import Path

from demur.core.errors import ConfigurationError
from demur.files.writing import replace_file
from demur.integrations.hooks.adapters.base import Adapter, Json
from demur.integrations.hooks.options import DEADLINE_SECONDS

# For a Python that cannot start, or is killed. Codex and Gemini CLI run the call after an exit 2 with no words.
_OR_STOP = "|| /bin/sh -c 'echo demur did not let this call through >&2; exit 2'"


def settings_file(adapter: Adapter, project: Path | None) -> Path:
    if project is None:
        return Path(adapter.user_files()[0])
    if not project.is_dir():
        raise ConfigurationError(f"{project}: no such folder")
    return project.absolute() / adapter.project_settings


def install(adapter: Adapter, path: Path, options: Sequence[str], *, observe: bool) -> list[str]:
    """Returns reasons why the hook might not stop a call."""
    # -E and -P keep the project's folder and environment from supplying a `demur` package of their own.
    command = shlex.join([sys.executable, "-E", "-P", "-m", "demur", "hook", adapter.name, *options])
    command += " --observe || true" if observe else f" {_OR_STOP}"
    entry = adapter.entry(command, DEADLINE_SECONDS + 5, enforcing=not observe)
    settings = _read(adapter, path)
    events, warnings = adapter.survey(settings)
    _register(adapter, path, settings, dict.fromkeys(events, entry))
    return warnings


def uninstall(adapter: Adapter, path: Path) -> bool:
    """Whether the hook was there."""
    return _register(adapter, path, _read(adapter, path), {})


def _register(adapter: Adapter, path: Path, settings: Json, wanted: dict[str, Json]) -> bool:
    """Leave these entries of ours, by event, and no others. Returns whether that changed anything."""
    earlier = settings.get("hooks", {})
    hooks = dict(earlier)
    for event in adapter.events:
        entries, ours = hooks.get(event, []), [wanted[event]] if event in wanted else []
        others = _without_ours(adapter, entries)
        if len(entries) == len(others + ours) and [each for each in entries if each not in ours] == others:
            continue
        hooks[event] = others + ours
        if not hooks[event]:
            del hooks[event]
    if hooks == earlier:
        return False
    settings = settings | {"hooks": hooks}
    if not hooks:
        del settings["hooks"]
    _write(path, adapter.empty_settings | settings)
    return True


def _without_ours(adapter: Adapter, entries: list[Json]) -> list[Json]:
    """An entry is a hook, or a matcher with a list of them."""
    ours = re.compile(rf"""(?:^|[\s/\\'"])demur(?:\.exe)?['"]? hook {adapter.name}(?:\s|$)""")
    kept = []
    for entry in entries:
        hooks = entry.get("hooks", [entry])
        others = [hook for hook in hooks if not ours.search(str(hook.get("command")))]
        if others == hooks:
            kept.append(entry)
        elif others:
            kept.append(entry | {"hooks": others})
    return kept


def _read(adapter: Adapter, path: Path) -> Json:
    try:
        settings = json.loads(path.read_text(encoding="utf-8-sig").strip() or "{}")
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        raise ConfigurationError(f"{path}: not valid JSON, so it was left alone: {error}") from error
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    for event in adapter.events:
        if not (isinstance(hooks, dict) and _are_entries(hooks.get(event, []))):
            raise ConfigurationError(f"{path}: hooks.{event} is not a list of hooks, so it was left alone")
    return dict(settings)


def _are_entries(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(each, dict) and _are_entries(each.get("hooks", [])) for each in value
    )


def _write(path: Path, settings: Json) -> None:
    """Atomically, through a link if the file is one, and with the mode it had: settings may hold keys."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    replace_file(path, text.encode(errors="backslashreplace"), mode=mode)
