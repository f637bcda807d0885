"""The tools of an MCP server. It is started and asked for its list; no tool is called."""

from collections.abc import Mapping, Sequence

from mcp import types

from demur.core.errors import InputError
from demur.integrations.drafting.guesses import Signature
from demur.integrations.mcp.hints import claimed_effect
from demur.integrations.mcp.upstream import connected

_MORE = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref")


async def signatures_of(command: Sequence[str], environment: Mapping[str, str]) -> list[Signature]:
    async with connected(command, environment) as (_, tools):
        signatures = [_signature(tool) for tool in tools]
    if not signatures:
        raise InputError(f"{command[0]} lists no tools")
    return signatures


def _signature(tool: types.Tool) -> Signature:
    properties = tool.input_schema.get("properties")
    return Signature(
        tool.name,
        tool.description or "",
        list(properties) if isinstance(properties, dict) else [],
        needs_one=bool(tool.input_schema.get("required")),
        takes_more=any(tool.input_schema.get(key, False) is not False for key in _MORE),
        claim=claimed_effect(tool.annotations) if tool.annotations else None,
    )
