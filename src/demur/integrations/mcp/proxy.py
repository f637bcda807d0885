"""Serves one client on standard input and output, in front of one server."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from mcp import Client, types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from referencing import Registry
from referencing.exceptions import Unresolvable

from demur import __version__
from demur.core.errors import InputError
from demur.integrations.episode import ActionStopped, Episode, Proposal, for_agent
from demur.integrations.mcp.hints import HintedGate
from demur.integrations.mcp.upstream import cause_of, connected, tools_of
from demur.integrations.values import as_json


async def run_proxy(
    command: Sequence[str],
    environment: Mapping[str, str],
    gate: HintedGate,
    agent: str,
    notice: Callable[[str], None],
) -> None:
    async with connected(command, environment) as (upstream, tools):
        proxy = Proxy(upstream, gate, agent, notice)
        proxy.take_tools(tools)
        server = proxy.server()
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())


class Proxy:
    def __init__(self, upstream: Client, gate: HintedGate, agent: str, notice: Callable[[str], None]) -> None:
        self._upstream = upstream
        self._gate = gate
        self._episode = Episode(gate, agent=agent)
        self._notice = notice
        self._tools: dict[str, types.Tool] = {}

    def server(self) -> Server[Any]:
        upstream, offers = self._upstream, self._upstream.server_capabilities
        relayed: dict[str, Callable[[Any, Any], Any]] = {}
        if offers.resources:
            relayed |= {
                "on_list_resources": lambda _, page: upstream.list_resources(cursor=page and page.cursor),
                "on_list_resource_templates": lambda _, page: upstream.list_resource_templates(
                    cursor=page and page.cursor
                ),
                "on_read_resource": lambda _, asked: upstream.read_resource(asked.uri),
            }
        if offers.prompts:
            relayed |= {
                "on_list_prompts": lambda _, page: upstream.list_prompts(cursor=page and page.cursor),
                "on_get_prompt": lambda _, asked: upstream.get_prompt(asked.name, asked.arguments),
            }
        if offers.completions:
            relayed["on_completion"] = lambda _, asked: upstream.complete(
                asked.ref, asked.argument.model_dump(), asked.context and asked.context.arguments
            )
        handlers: dict[str, Any] = {"on_list_tools": self._list, "on_call_tool": self._call, **relayed}
        return Server("demur", version=__version__, instructions=upstream.instructions, **handlers)

    async def refresh_tools(self) -> None:
        self.take_tools(await tools_of(self._upstream))

    def take_tools(self, listed: list[types.Tool]) -> None:
        tools = {tool.name: tool for tool in listed}
        self._gate.take_hints(tools.values())
        new, self._tools = tools.keys() - self._tools.keys(), tools
        if undeclared := sorted(name for name in new if not self._gate.declares(name)):
            self._notice(f"not in the manifest, so every call is held: {', '.join(undeclared)}")

    async def _list(self, _context: object, _page: object) -> types.ListToolsResult:
        await self.refresh_tools()
        return types.ListToolsResult(tools=list(self._tools.values()))

    async def _call(self, _context: object, asked: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if asked.name not in self._tools:
                await self.refresh_tools()
            proposal = Proposal(asked.name, as_json(asked.arguments or {}))
            await asyncio.to_thread(self._admit, proposal)
        except ActionStopped as stop:
            self._notice(f"{asked.name}: {stop}")
            return _error(str(stop))
        except InputError as error:
            return _error(for_agent(error))
        except Exception as error:  # Whatever broke, the call stops, and only the operator is told why.
            self._notice(f"{asked.name} could not be assessed: {cause_of(error)}")
            return _error("demur could not assess this call, so it did not run.")
        try:
            result = await self._upstream.call_tool(proposal.tool, proposal.arguments)
        except Exception as error:
            return _error(f"The server failed, and the call may or may not have run: {cause_of(error)}")
        self._episode.record(proposal, _text_of(result), failed=result.is_error)
        return result

    def _admit(self, proposal: Proposal) -> None:
        if (tool := self._tools.get(proposal.tool)) is None:
            raise InputError("the server has no such tool")
        _validate(proposal.arguments, tool.input_schema)
        self._episode.admit(proposal)


def _validate(arguments: dict[str, Any], schema: dict[str, Any]) -> None:
    validator = validator_for(schema, default=Draft202012Validator)
    try:
        validator.check_schema(schema)
        # With an empty registry, a schema's `$ref` cannot make this process fetch an address.
        fault = best_match(validator(schema, registry=Registry()).iter_errors(arguments))
    except (SchemaError, Unresolvable) as error:
        raise InputError("the tool's own schema is not valid, or refers to another document") from error
    if fault is not None:
        raise InputError(f"{fault.json_path}: {fault.message}"[:500])


def _text_of(result: types.CallToolResult) -> list[object]:
    parts = [part.resource if isinstance(part, types.EmbeddedResource) else part for part in result.content]
    texts = [part.text for part in parts if isinstance(part, types.TextContent | types.TextResourceContents)]
    return [*texts, result.structured_content]


def _error(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=True)
