"""Spells out every value of a call's arguments, with its JSON type."""

import json
from collections.abc import Mapping
from typing import Any

from demur.core.case import Evidence, Origin
from demur.core.errors import InputError
from demur.files.reading.fields import Fields, flatten
from demur.kinds.actions import fields as fields
from demur.kinds.actions.fields import EMPTY, STRING


def spell_out(arguments: Mapping[str, Any]) -> tuple[Fields, Evidence]:
    """The text of each value by its path, and the evidence from which `argument_types` reads their types."""
    values, repeated = flatten({fields.ARGUMENTS: arguments})
    if repeated:
        raise InputError(f"not a tool call: the key {repeated[0]} is repeated")
    types, _ = flatten({name: _types_of(value) for name, value in arguments.items()}, fields.ARGUMENTS)
    others = json.dumps({path: name for path, name in types.items() if name != STRING})
    texts = {path: EMPTY.get(name) or values[path] for path, name in types.items()}
    return texts, Evidence(fields.TYPES, others, Origin.SYSTEM, volatile=True)


def _types_of(value: object) -> object:
    """The same shape, with the name of its type in place of each value."""
    if isinstance(value, Mapping):
        return {key: _types_of(member) for key, member in value.items()} or "object"
    if isinstance(value, list | tuple):
        return [_types_of(item) for item in value] or "array"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "number"
    return "null" if value is None else STRING
