"""Reads `terraform show -json`. What a plan marks sensitive goes no further than this module."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import unified_diff
from typing import Any

import msgspec
from msgspec import Struct

from demur.changes.diff import FileChange
from demur.core.errors import InputError

_HIDDEN = "(sensitive)"
_SHORTEST_SECRET = 4
_IDLE = (["no-op"], ["read"])


class _Change(Struct):
    actions: list[str]
    before: Any = None
    after: Any = None
    after_unknown: Any = False
    before_sensitive: Any = False
    after_sensitive: Any = False
    importing: Any = None


class _Resource(Struct):
    address: str
    type: str
    change: _Change


class _Variable(Struct):
    value: Any = None


class _Plan(Struct):
    format_version: str
    planned_values: dict[str, Any]
    """Required, since a state file has the same outer fields but no plan."""
    resource_changes: list[_Resource] = []
    output_changes: dict[str, _Change] = {}
    variables: dict[str, _Variable] = {}
    configuration: dict[str, Any] = {}
    errored: bool = False


@dataclass
class Plan:
    resources: list[FileChange]
    """Each resource or output as a diff of its attributes, under its address."""
    actions: list[str]
    resource_types: list[str]
    digest: str
    """Of the whole plan, so that an approval is also bound to what is hidden."""


def parse_plan(document: dict[str, Any]) -> Plan:
    try:
        plan = msgspec.convert(document, _Plan)
        if plan.errored or plan.format_version.partition(".")[0] not in ("0", "1"):
            raise InputError("the plan did not finish, or is in a format newer than 1.x")
        resources = [
            each
            for each in plan.resource_changes
            if each.change.actions not in _IDLE or each.change.importing
        ]
        changes = [(each.address, each.change) for each in resources]
        changes += [
            (f"output.{name}", each)
            for name, each in plan.output_changes.items()
            if each.actions not in _IDLE
        ]
        secrets = sorted(set(_secrets(plan)), key=lambda secret: (-len(secret), secret))
        return Plan(
            resources=[_as_diff(address, change, secrets) for address, change in changes],
            actions=sorted({action for each in resources for action in each.change.actions}),
            resource_types=sorted({each.type for each in resources}),
            digest=hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest(),
        )
    except msgspec.ValidationError as error:
        raise InputError(f"malformed plan: {error}") from error
    except (RecursionError, AttributeError, UnicodeError) as error:
        raise InputError("malformed plan: it is nested too deeply, or not as Terraform writes it") from error


def _secrets(plan: _Plan) -> Iterator[str]:
    """Terraform does not mark every copy of a sensitive value, so each is also removed wherever it recurs."""
    marked = []
    for change in (*(each.change for each in plan.resource_changes), *plan.output_changes.values()):
        marked += [(change.before, change.before_sensitive), (change.after, change.after_sensitive)]
    declared = plan.configuration.get("root_module", {}).get("variables", {})
    marked += [(each.value, declared.get(name, {}).get("sensitive")) for name, each in plan.variables.items()]
    for value, marks in marked:
        for _, leaf, sensitive in _leaves(value, marks):
            if sensitive:
                texts = (text for _, text, _ in _leaves(leaf, None))
                yield from (text for text in texts if isinstance(text, str) and len(text) >= _SHORTEST_SECRET)


def _leaves(value: Any, marks: Any, path: str = "") -> Iterator[tuple[str, Any, bool]]:
    """Each value by path, and whether it is marked. A marked block is one leaf, since its keys may be secret."""
    if isinstance(value, dict) and isinstance(marks or {}, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (marks or {}).get(key), f"{path}.{key}" if path else key)
    elif isinstance(value, list) and isinstance(marks or [], list):
        for index, inner in enumerate(value):
            yield from _leaves(inner, marks[index] if index < len(marks or []) else None, f"{path}[{index}]")
    elif value is not None:
        yield path or "value", value, bool(marks)


def _as_diff(address: str, change: _Change, secrets: list[str]) -> FileChange:
    before = list(_leaves(change.before, change.before_sensitive))
    after = list(_leaves(change.after, change.after_sensitive))
    earlier = {path: value for path, value, _ in before}
    # Terraform hides both sides if either is marked.
    marked = tuple(path for path, _, sensitive in before + after if sensitive)

    def scrubbed(text: str) -> str:
        for secret in secrets:
            for spelling in secret, json.dumps(secret)[1:-1]:
                text = text.replace(spelling, _HIDDEN)
        return text

    def line(path: str, value: Any, changed: bool) -> str:
        if holder := next(
            (each for each in marked if path == each or path.startswith((f"{each}.", f"{each}["))), ""
        ):
            return f"{json.dumps(scrubbed(holder))[1:-1]} = {_HIDDEN}{' (changed)' * changed}"
        shown = json.dumps(scrubbed(value) if isinstance(value, str) else value)
        return f"{json.dumps(scrubbed(path))[1:-1]} = {shown}"

    old = [line(path, value, False) for path, value, _ in before]
    new = [line(path, value, path in earlier and earlier[path] != value) for path, value, _ in after]
    new += [
        f"{scrubbed(path)} = (known after apply)"
        for path, unknown, _ in _leaves(change.after_unknown, None)
        if unknown
    ]
    lines = list(unified_diff(sorted(old), sorted(new), lineterm="", n=len(old)))[2:]
    name = scrubbed(address)
    return FileChange(name, name, lines=[f"@ {' and '.join(change.actions)}", *lines[1:]])
