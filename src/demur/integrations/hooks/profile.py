"""How a PreToolUse event is judged. The hook and the server both use this, so they agree."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.errors import InputError
from demur.core.kind import Kind
from demur.files.home import open_home
from demur.files.reading.fields import DuplicateKeys
from demur.files.reading.json_stream import json_object
from demur.gate.builder import build
from demur.gate.policy import Policy
from demur.integrations.hooks.allowances import Allowances
from demur.kinds.actions.analysis import Analyser
from demur.kinds.actions.delegation.envelope import Seal
from demur.kinds.actions.delegation.reader import DelegationReader
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import load_manifest
from demur.settings import Settings, load_settings

MANIFEST = Path(__file__).with_name("manifest.toml")
POLICY = Path(__file__).with_name("policy.cedar")


class _Event(Struct, kw_only=True):
    hook_event_name: Literal["PreToolUse"] = "PreToolUse"
    tool_name: str
    tool_input: dict[str, Any]
    session_id: str = ""
    tool_use_id: str = ""
    cwd: str = ""
    client: Literal["claude-code", "codex", "gemini", "cursor"] = "claude-code"
    """Set by the hook, when it has put another client's event into this shape."""


class HookProfile:
    """The shipped tools and rules, with the operator's manifest and policy added to them."""

    def __init__(self, settings: Settings) -> None:
        self._home = open_home(settings.home)
        self._seal = Seal(self._home)
        self._protected = [self._home, *settings.files]
        own = load_manifest(settings.manifest)
        self._manifest = replace(own, tools=load_manifest(MANIFEST).tools | own.tools)
        texts = [Policy.load(path).text for path in (POLICY, settings.policy) if path]
        self.pipeline = build(settings.without_judges(), policy=Policy("\n".join(texts)))

    def case(self, event: bytes, *, project: str, protected: Sequence[str], agent: str) -> Case:
        given = _read(event)
        tool = self._manifest.tool(given.tool_name)
        # Were Claude Code to rename the argument, every write would otherwise pass unexamined.
        written = tool.paths if tool and tool.effect is not ToolEffect.READ else []
        if written and given.tool_input.keys().isdisjoint(written):
            raise InputError(f"not a PreToolUse event: {given.tool_name} has no {written[0]}")
        project = project or given.cwd
        guarded = [*self._protected, *map(Path, protected)]
        allowed = self._manifest.shell.allow
        if project:
            if "\0" in project + given.cwd or not Path(project).is_absolute():
                raise InputError("not a PreToolUse event: the project's folder is not an absolute path")
            allowed = [*allowed, *Allowances(self._home, Path(project)).patterns()]
        manifest = replace(self._manifest, shell=replace(self._manifest.shell, allow=allowed))
        return DelegationReader(manifest, Analyser(manifest.shell, guarded), self._seal).case(
            {
                "agent": agent or given.client,
                "tool": given.tool_name,
                "arguments": given.tool_input,
                "episode": given.session_id,
                "idempotency_key": given.tool_use_id,
                "cwd": given.cwd or project,
                "project": project,
            }
        )


def decide_here(
    event: bytes, project: str, protected: Sequence[str], config: str | None, home: str | None
) -> Assessment:
    profile = HookProfile(load_settings(config, home=home, kind=Kind.ACTION))
    with closing(profile.pipeline):
        case = profile.case(event, project=project, protected=protected, agent="")
        return profile.pipeline.assess([case])[0]


def check_settings(config: Path | None, home: Path) -> None:
    """Raise now what would otherwise stop every call."""
    HookProfile(load_settings(config, home=home, kind=Kind.ACTION)).pipeline.close()


def _read(event: bytes) -> _Event:
    try:
        record = json_object(event)
        if isinstance(record, DuplicateKeys) or isinstance(record.get("tool_input"), DuplicateKeys):
            raise InputError("a key is repeated")
        return msgspec.convert(record, _Event)
    except (InputError, msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"not a PreToolUse event: {error}") from error
