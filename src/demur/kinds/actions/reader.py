"""Builds the case for one tool call."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from demur.core.case import UNTRUSTED_TARGET, Case, Evidence, Origin, Party
from demur.core.errors import InputError
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.files.reading.documents import Unreadable
from demur.files.reading.fields import Fields, encodable
from demur.files.reading.json_stream import json_object
from demur.files.reading.sources import name_of
from demur.kinds.actions import fields
from demur.kinds.actions.analysis import Analyser
from demur.kinds.actions.calls import Call, action_records, read_call
from demur.kinds.actions.directories import Directory
from demur.kinds.actions.fields import EMPTY, ToolEffect
from demur.kinds.actions.manifest import DELEGATE, Manifest, Tool
from demur.kinds.actions.provenance import Provenance
from demur.kinds.actions.shell import Analysis
from demur.kinds.actions.steps import evidence_of, excerpt_of
from demur.kinds.actions.targets import (
    emptied_targets,
    evidence_of_types,
    is_within,
    keys_in,
    spell_out,
    untrusted_targets,
)

_SORTED_JSON = json.JSONEncoder(sort_keys=True)
_MOST_TRACED = 1_000
"""Values past this many are taken as untrusted without a search."""


class ActionReader:
    formats: Sequence[str] = (fields.FORMAT,)

    def __init__(self, manifest: Manifest, analyser: Analyser | None = None) -> None:
        self.manifest, self._analyser = manifest, analyser or Analyser(manifest.shell)
        self._directories = {name: Directory(entries) for name, entries in manifest.directories.items()}

    def read(self, path: Path) -> Iterator[Case | Unreadable]:
        for item in action_records(path):
            if isinstance(item, Unreadable):
                yield item
                continue
            line, record = item
            try:
                yield self.from_record(record)
            except InputError as error:
                yield Unreadable(name_of(path), line, str(error))

    def case(self, record: Mapping[str, Any] | str | bytes) -> Case:
        """Text is a call as JSON; a shell command is `{"command": ...}`."""
        return self.from_record(json_object(record) if isinstance(record, str | bytes) else record)

    def from_record(self, record: Mapping[str, Any] | str) -> Case:
        return self.from_call(read_call(record))

    def from_call(self, call: Call) -> Case:
        tool = self.manifest.tool(call.tool)
        excerpt = excerpt_of(call)
        provenance = Provenance(call, self.manifest, self._directories, excerpt.lookups)
        texts, types = spell_out(call.arguments)
        traced = self._traced(texts, tool, provenance)
        arguments = [item for item in traced if types[item.id] not in EMPTY]
        recorded = [*traced, evidence_of_types(types)] if traced else []
        name, agent = encodable(call.tool), encodable(call.agent)
        findings = []
        if not self.manifest.grants(call.agent, call.tool):
            findings.append(
                Finding(Code.TOOL_NOT_GRANTED, f"{agent or 'an unnamed agent'} may not use {name}")
            )
        if tool is None:
            findings.append(Finding(Code.UNDECLARED_TOOL, name))
            described = [Evidence("tool", name)]
        else:
            analysis, found = self._analyser.analyse(call, tool, arguments)
            findings += found
            doubts = self._doubts(tool, arguments, provenance)
            analysis = analysis._replace(traits=analysis.traits | doubts)
            named = Origin.SYSTEM if self.manifest.spells_out(call.tool) else Origin.UNTRUSTED
            untrusted = untrusted_targets(tool, call.arguments, arguments)
            untrusted |= emptied_targets(tool, types)
            untrusted |= self._stray_addresses(call, tool, arguments, provenance)
            described = [Evidence("tool", name, named), *_described(tool, analysis, untrusted)]
        bound = {key: value for key, value in call.arguments.items() if not (tool and key in tool.comments)}
        binding = binding_of([call.agent, call.principal, call.tool, bound, call.cwd])
        shown = " ".join(item.value[:60] for item in arguments[:3])
        return Case(
            # Two equal calls are two actions, unless the caller says that one is a retry of the other.
            id=encodable(call.idempotency_key) or secrets.token_hex(8),
            kind=Kind.ACTION,
            action="run",
            format=fields.FORMAT,
            rule=name if tool else "",
            title=f"{name} {shown}".strip(),
            actors=(Party((agent,), Origin.SYSTEM),) if agent else (),
            evidence=(*described, *recorded, *_context(call, provenance), *evidence_of(excerpt)),
            binding=binding,
            findings=tuple(findings),
        )

    def _traced(self, texts: Fields, tool: Tool | None, provenance: Provenance) -> list[Evidence]:
        evidence: list[Evidence] = []
        for path, value in texts.items():
            name = fields.argument_name(path) or ""
            origin = Origin.UNTRUSTED
            if tool is not None and name != tool.command and len(evidence) < _MOST_TRACED:
                origin = provenance.of_argument(tool, path, value)
            evidence.append(Evidence(path, value, origin))
        return evidence

    def _doubts(self, tool: Tool, arguments: list[Evidence], provenance: Provenance) -> set[str]:
        texts = (item.value for item in arguments if item.origin is Origin.UNTRUSTED)
        doubts = {
            "unasked": tool.asked_by and not provenance.asks_for(tool.asked_by),
            "untrusted_link": tool.effect is ToolEffect.SEND
            and any(map(provenance.has_untrusted_link, texts)),
        }
        return {name for name, holds in doubts.items() if holds}

    def _stray_addresses(
        self, call: Call, tool: Tool, arguments: list[Evidence], provenance: Provenance
    ) -> set[str]:
        """A tool may send to an argument that the manifest forgot, such as `bcc`. The built-in one does not."""
        if (
            tool.effect is not ToolEffect.SEND
            or tool.command
            or (call.tool == DELEGATE and self.manifest.agents)
        ):
            return set()
        stray = set()
        for count, item in enumerate(arguments):
            if any(is_within(item.id, target) for target in tool.targets or ()):
                continue
            texts = [*keys_in(item.id), *([item.value] if item.origin is Origin.UNTRUSTED else [])]
            if count >= _MOST_TRACED or any(provenance.has_untrusted_address(each, tool) for each in texts):
                stray.add(fields.argument_name(item.id) or "")
        return stray


def _described(tool: Tool, analysis: Analysis, untrusted: set[str]) -> list[Evidence]:
    if tool.command and analysis.effect is ToolEffect.READ:
        untrusted = untrusted - {tool.command}  # The analysis has accounted for all that it does.
    described = [
        (fields.EFFECT, {analysis.effect}),
        (fields.TRAIT, analysis.traits | ({"shell"} if tool.command else set())),
        (fields.PROGRAM, analysis.programs),
        *sorted(analysis.facts.items()),
        (UNTRUSTED_TARGET, untrusted),
    ]
    return [item for field, values in described if values for item in facts(field, sorted(values))]


def _context(call: Call, provenance: Provenance) -> list[Evidence]:
    names = {fields.AGENT: call.agent, fields.PRINCIPAL: call.principal, fields.EPISODE: call.episode}
    names[fields.FOLDER] = call.cwd  # An approval binds to it, so the approver must see it.
    evidence = [_fact(field, 0, value) for field, value in names.items() if value]
    if call.request:
        origin = Origin.SYSTEM if provenance.trusts_request else Origin.UNTRUSTED
        evidence.append(Evidence(fields.REQUEST, encodable(call.request), origin))
    return evidence


def facts(field: str, values: Iterable[str]) -> list[Evidence]:
    """For policy. They are derived from untrusted text, so a judge must not weigh them as the operator's word."""
    return [_fact(field, position, value) for position, value in enumerate(values)]


def _fact(field: str, position: int, value: str) -> Evidence:
    return Evidence(f"{field}[{position}]", encodable(str(value)), Origin.SYSTEM, volatile=True)


def binding_of(content: object) -> str:
    try:
        return "sha256:" + hashlib.sha256(_SORTED_JSON.encode(content).encode()).hexdigest()
    except (TypeError, ValueError) as error:
        raise InputError("not a tool call: its arguments must be JSON values") from error
