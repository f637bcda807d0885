"""Starting an MCP server, and asking for its tools."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from mcp import Client, MCPError, StdioServerParameters, types

from demur.core.errors import ConfigurationError

_START_SECONDS = 120
_MOST_PAGES = 1_000


@asynccontextmanager
async def connected(
    command: Sequence[str], environment: Mapping[str, str]
) -> AsyncIterator[tuple[Client, list[types.Tool]]]:
    """The server gets `environment` and the SDK's few basics, such as PATH; none of demur's secrets."""
    process = StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(environment))
    upstream = Client(process, cache=None, validate_tool_results=False)
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(_START_SECONDS):
                await stack.enter_async_context(upstream)
                tools = await tools_of(upstream)
        except Exception as error:
            await stack.aclose()
            raise ConfigurationError(
                f"{command[0]} did not start as an MCP server: {cause_of(error)}"
            ) from error
        yield upstream, tools


async def tools_of(upstream: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    if upstream.server_capabilities.tools is None:
        return tools
    cursor, followed = None, set[str]()
    for _ in range(_MOST_PAGES):
        page = await upstream.list_tools(cursor=cursor)
        tools += page.tools
        # An empty cursor is a cursor, but older servers end with one, and start again when given it.
        if (cursor := page.next_cursor) is None or cursor in followed:
            return tools
        followed.add(cursor)
    raise MCPError(types.INTERNAL_ERROR, f"the server lists more than {_MOST_PAGES:,} pages of tools")


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error)[:300] or type(error).__name__
