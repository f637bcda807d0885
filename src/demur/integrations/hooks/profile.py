"""How a PreToolUse event is judged. The hook and the server both use this, so they agree."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from demur.core.assessment import Assessment
from demur.core.case import ALLOWANCE, Case
from demur.core.errors import InputError
from demur.core.findings import Code
from demur.core.kind import Kind
from demur.files.home import AGENT_SESSIONS, forget_agent_sessions, open_home
from demur.files.reading.fields import DuplicateKeys
from demur.files.reading.json_stream import json_object
from demur.gate.builder import build
from demur.gate.policy import Policy
from demur.integrations.hooks.allowances import TOOL_NAME, Allowances
from demur.kinds.actions.analysis import Analyser
from demur.kinds.actions.bounds import TOOL, as_arguments
from demur.kinds.actions.delegation.envelope import Seal
from demur.kinds.actions.delegation.reader import DelegationReader
from demur.kinds.actions.fields import ToolEffect
from demur.kinds.actions.manifest import load_manifest
from demur.kinds.actions.reader import facts
from demur.settings import Settings, load_settings

MANIFEST = Path(__file__).with_name("manifest.toml")
_SESSIONS_KEPT = timedelta(days=14)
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
        shipped = load_manifest(MANIFEST)
        shell = replace(own.shell, writable=shipped.shell.writable + own.shell.writable)
        self._manifest = replace(own, tools=shipped.tools | own.tools, shell=shell)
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
        if "\0" in project + given.cwd or (project and not Path(project).is_absolute()):
            raise InputError("not a PreToolUse event: the project's folder is not an absolute path")
        manifest = (
            Allowances(self._home, Path(project)).added_to(self._manifest) if project else self._manifest
        )
        analyser = Analyser(
            manifest.shell,
            [*self._protected, *map(Path, protected)],
            memory=self._memory(agent or given.client, given.session_id or project),
            cure=_cure,
        )
        case = DelegationReader(manifest, analyser, self._seal).case(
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
        return (
            _with_a_cure(case, given.tool_name)
            if Code.UNDECLARED_TOOL in {f.code for f in case.findings}
            else case
        )

    def _memory(self, agent: str, session: str) -> Path:
        name = hashlib.sha256(f"{agent} {session}".encode(errors="surrogatepass")).hexdigest()[:32]
        if not (folder := self._home / AGENT_SESSIONS / name).exists():
            forget_agent_sessions(self._home, datetime.now(UTC) - _SESSIONS_KEPT)
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        return folder


def _cure(allowance: str) -> str:
    return f"demur hook allow {as_arguments(allowance)}"


def _with_a_cure(case: Case, tool: str) -> Case:
    if not TOOL_NAME.fullmatch(tool) or "*" in tool:
        return case
    detail = f"{tool} (to allow it: {_cure(TOOL + tool)})"
    findings = [
        replace(each, detail=detail) if each.code is Code.UNDECLARED_TOOL else each for each in case.findings
    ]
    return replace(
        case, findings=tuple(findings), evidence=(*case.evidence, *facts(ALLOWANCE, [TOOL + tool]))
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
