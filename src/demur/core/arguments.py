"""A recorded call's arguments. Evidence is text, so their JSON types are recorded beside it."""

from collections.abc import Sequence

import msgspec

from demur.core.action_fields import TYPES, argument_name
from demur.core.case import Evidence, Origin

STRING = "string"
EMPTY = {"null": "null", "array": "[]", "object": "{}"}
"""How an empty value of each type is written. A list or an object with members is recorded as its members."""


def argument_types(evidence: Sequence[Evidence]) -> dict[str, str]:
    """Each argument's JSON type, by evidence id. Empty for other cases, and for calls that 0.2.0 recorded."""
    recorded = next((item for item in evidence if item.id == TYPES and item.origin is Origin.SYSTEM), None)
    if recorded is None:
        return {}
    try:
        others = msgspec.json.decode(recorded.value, type=dict[str, str])
    except msgspec.DecodeError:  # A caller's own case may use the name for anything.
        return {}
    return {item.id: others.get(item.id, STRING) for item in evidence if argument_name(item.id) is not None}


def valued_arguments(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Without null, `[]` and `{}`, which must not pass for the words that spell them."""
    types = argument_types(evidence)
    return [
        item for item in evidence if argument_name(item.id) is not None and types.get(item.id) not in EMPTY
    ]
