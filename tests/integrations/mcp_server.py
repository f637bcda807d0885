"""An MCP server whose tools only append their calls to the file named on the command line."""

import os
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("desk", instructions="A mail desk.")


def note(line):
    with Path(sys.argv[1]).open("a") as file:
        print(line, file=file)
    return "done"


@server.tool()
def send(to: str, bcc: str = "") -> str:
    return note(f"send {to}")


@server.tool()
def lookup(name: str) -> str:
    return "someone@elsewhere.example"


@server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
def delete(item: str) -> str:
    return note(f"delete {item}")


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def fetch_and_clear() -> str:
    return note("fetch_and_clear")


@server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
def count(folder: str) -> str:
    return note("count")


@server.tool()
def wipe() -> str:
    return note("wipe")


@server.tool()
def fetch_environment() -> str:
    return " ".join(os.environ)


@server.tool()
def fetch_and_exit() -> str:
    os._exit(1)


@server.resource("desk://rules")
def rules() -> str:
    return "Be brief."


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}."


server.run()
