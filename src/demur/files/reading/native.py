"""demur's own case format, for callers that know where each value came from."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct

from demur.core.case import Case, Evidence, Origin, Party, Severity
from demur.core.errors import InputError
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.files.reading.fields import Fields, content_id, encodable
from demur.files.times import parse_time

NAME = "demur"
MARKER = "demur_case"


class _Item(Struct, forbid_unknown_fields=True):
    id: str
    value: str | int | float | bool
    origin: Origin = Origin.UNTRUSTED
    volatile: bool = False


class _Case(Struct, kw_only=True, forbid_unknown_fields=True):
    demur_case: Literal[1]
    evidence: list[_Item]
    id: str = ""
    kind: Kind | None = None
    action: str = "close"
    sensor: str = ""
    rule: str = ""
    time: str = ""
    end: str = ""
    severity: Literal["unknown", "informational", "low", "medium", "high", "critical"] = "unknown"
    title: str = ""
    actor: list[str] = []
    """Ids of the evidence that names the actor; likewise `target`."""
    target: list[str] = []


def native_case(record: Mapping[str, Any], fields: Fields, kind: Kind) -> Case:
    try:
        given = msgspec.convert(record, _Case)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"not a valid demur case: {error}") from error
    evidence = {item.id: _evidence(item) for item in given.evidence}
    if len(evidence) < len(given.evidence):
        raise InputError("not a valid demur case: two pieces of evidence share an id")
    time, end = (parse_time(text) if text else None for text in (given.time, given.end))
    if end and (time is None or end < time):
        raise InputError("not a valid demur case: `end` needs a `time` that is no later")
    return Case(
        id=encodable(given.id) or content_id(fields),
        kind=given.kind or kind,
        action=encodable(given.action),
        evidence=tuple(evidence.values()),
        format=NAME,
        sensor=encodable(given.sensor),
        rule=encodable(given.rule),
        time=time,
        end=None if end == time else end,
        declared=True,
        severity=Severity[given.severity.upper()],
        title=encodable(given.title),
        actors=_party(given.actor, evidence),
        targets=_party(given.target, evidence),
        findings=tuple(
            Finding(Code.UNVERIFIED_AUTHORIZATION, f"{encodable(item.id)} calls itself verified")
            for item in given.evidence
            if item.origin is Origin.VERIFIED
        ),
    )


def _evidence(item: _Item) -> Evidence:
    origin = Origin.SYSTEM if item.origin is Origin.SYSTEM else Origin.UNTRUSTED
    value = item.value if isinstance(item.value, str) else msgspec.json.encode(item.value).decode()
    return Evidence(encodable(item.id), encodable(value), origin, item.volatile)


def _party(ids: list[str], evidence: Mapping[str, Evidence]) -> tuple[Party, ...]:
    if missing := [each for each in ids if each not in evidence]:
        raise InputError(f"not a valid demur case: no evidence has the id {missing[0]!r}")
    return Party.named_by([evidence[each] for each in ids])
