"""The evidence of an action, by name. The reader writes these; policy, limits and traces read them."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec

from demur.core.case import Case, Evidence, Origin
from demur.core.kind import Kind

FORMAT = "tool-call"

ARGUMENTS = "arguments"
REQUEST = "request"
HISTORY = "history"

AGENT, PRINCIPAL, EPISODE = "action.agent", "action.principal", "action.episode"
FOLDER = "action.cwd"
TYPES = "action.types"
"""The JSON types of the arguments that are not strings. Read it with `argument_types`."""
EFFECT = "action.effect"
TRAIT, PROGRAM = "action.trait", "action.program"
HOST, REMOTE, BRANCH = "action.host", "action.remote", "action.branch"
CLUSTER, REGISTRY = "action.cluster", "action.registry"
VERB, SECRET, PATH = "action.verb", "action.secret", "action.path"

# What a chain of messages adds. Lists run from the first message to the last.
MESSAGE = "delegation.message"
"""The assessment that let each message be sent. Its id is the message's id."""
RECEIPT = "delegation.receipt"
"""The assessment that let each message be received."""
PROFILE = "delegation.profile"
EXPIRES = "delegation.expires"
NONCE = "delegation.nonce"
"""Only on the receipt of a message."""
BODY = "message.body"

CROSSES_PROFILE = "crosses_profile"
"""The trait of a message to an agent whose safety profile differs from any before it."""


class ToolEffect(StrEnum):
    """In rising order of harm."""

    READ = "read"
    WRITE = "write"
    SEND = "send"
    DESTROY = "destroy"


def argument_name(evidence_id: str) -> str | None:
    """`to` for `arguments.to[0]`; None for other evidence."""
    if not evidence_id.startswith(ARGUMENTS):
        return None
    rest = evidence_id.removeprefix(ARGUMENTS)
    return rest[1:].partition(".")[0].partition("[")[0] if rest.startswith(".") else rest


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


def values(case: Case, field: str) -> list[str]:
    """Only of a call that demur read itself: a caller's own case could assert anything."""
    return case.system_values(field) if case.format == FORMAT else []


def is_bound(case: Case, item: Evidence) -> bool:
    """Whether an approval of the call binds this value."""
    named = item.field in ("tool", AGENT, PRINCIPAL, EPISODE, FOLDER) or argument_name(item.id) is not None
    return case.kind is Kind.ACTION and named
