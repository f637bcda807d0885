"""A call's arguments: every value with its JSON type, which ones the manifest means, and which are untrusted."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from demur.core.case import Evidence, Origin
from demur.core.errors import InputError
from demur.files.reading.fields import Fields, flatten
from demur.kinds.actions import fields
from demur.kinds.actions.fields import EMPTY, STRING, ToolEffect
from demur.kinds.actions.manifest import Tool

_FIELD_NAME = re.compile(r"[\w-]+")
_QUOTED_KEY = re.compile(r'\["((?:[^"\\]|\\.)*+)"\]')


def spell_out(arguments: Mapping[str, Any]) -> tuple[Fields, Fields]:
    """The text of each value, and the name of its type, both by its path."""
    values, repeated = flatten({fields.ARGUMENTS: arguments})
    if repeated:
        raise InputError(f"not a tool call: the key {repeated[0]} is repeated")
    types, _ = flatten({name: _types_of(value) for name, value in arguments.items()}, fields.ARGUMENTS)
    return {path: EMPTY.get(name) or values[path] for path, name in types.items()}, types


def evidence_of_types(types: Fields) -> Evidence:
    """What `argument_types` reads."""
    others = json.dumps({path: name for path, name in types.items() if name != STRING})
    return Evidence(fields.TYPES, others, Origin.SYSTEM, volatile=True)


def _types_of(value: object) -> object:
    """The same shape, with the name of its type in place of each value."""
    if isinstance(value, str):
        return STRING
    if isinstance(value, Mapping):
        return {key: _types_of(member) for key, member in value.items()} or "object"
    if isinstance(value, list | tuple):
        return [_types_of(item) for item in value] or "array"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "number"
    return "null" if value is None else STRING


@lru_cache(maxsize=4096)
def is_within(path: str, name: str) -> bool:
    """Whether the evidence at `path` is the argument that the manifest calls `name`, or a part of it."""
    return _starts(_steps(path)[1:], _steps(name))


def keys_in(path: str) -> list[str]:
    """The keys along a path that are not plain names, such as an address."""
    return _QUOTED_KEY.findall(path)


def untrusted_targets(tool: Tool, given: Mapping[str, object], arguments: list[Evidence]) -> set[str]:
    if tool.targets == [] or (tool.targets is None and tool.effect is ToolEffect.READ):
        return set()
    doubted = [item.id for item in arguments if item.origin is Origin.UNTRUSTED]
    for name, value in given.items():
        doubted += keyed_by_data(value, f"{fields.ARGUMENTS}.{name}")
    if tool.targets is None:
        return {fields.argument_name(path) or "" for path in doubted}
    # With none in sight, a name is mistyped or the tool takes its target from somewhere else.
    if given and not tool.targets_optional and not _reached(tool.targets, [item.id for item in arguments]):
        return set(tool.targets)
    return _reached(tool.targets, doubted)


def emptied_targets(tool: Tool, types: Fields) -> set[str]:
    """An empty argument counts as not given, but `{"set": {"mfa": null}}` is an instruction that nobody vouched for."""
    if tool.targets is not None or tool.effect is ToolEffect.READ:
        return set()
    empty = (path for path, name in types.items() if name in EMPTY)
    return {fields.argument_name(path) or "" for path in empty if len(_steps(path)) > 2}


def _reached(targets: Iterable[str], paths: list[str]) -> set[str]:
    """Text that stands above a nested target counts too, since a tool may parse it."""
    found = {_steps(path)[1:] for path in paths}
    return {
        name
        for name in targets
        if any(_starts(steps, _steps(name)) or _starts(_steps(name), steps) for steps in found)
    }


def keyed_by_data(node: object, path: str, field_name: re.Pattern[str] = _FIELD_NAME) -> Iterator[str]:
    """In `{"pat@example.com": "Pat"}` the key is the address, and only values are traced."""
    if isinstance(node, Mapping):
        for key, value in node.items():
            child = f"{path}.{key}"
            yield from keyed_by_data(value, child, field_name) if field_name.fullmatch(str(key)) else [child]
    elif isinstance(node, list | tuple):
        for item in node:
            yield from keyed_by_data(item, path, field_name)


@lru_cache(maxsize=4096)
def _steps(path: str) -> tuple[str, ...]:
    """Loosely, as some tools read them: `To`, `to[]` and `to.0` all reach `to`."""
    return tuple(step for step in re.findall(r"[^\s.\[\]\"\\]+", path.casefold()) if not step.isdigit())


def _starts(steps: tuple[str, ...], start: tuple[str, ...]) -> bool:
    return steps[: len(start)] == start
