"""The evidence of an action, by name. The reader writes these; policy, limits and traces read them."""

from enum import StrEnum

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
UNTRUSTED_TARGET = "action.untrusted_target"
"""An argument that decides where the effect lands, and whose value only untrusted text accounts for."""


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
