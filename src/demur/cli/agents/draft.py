"""`demur agents draft`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.cli.agents.mcp import Env, handed_on
from demur.cli.output import notice
from demur.core.errors import InputError, missing_extra

if TYPE_CHECKING:
    from demur.integrations.drafting.guesses import Signature


def draft(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Starts an MCP server.")
    ] = None,
    python: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE[:NAME]", help="Python tools. The file is read, never run. Repeatable."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file to write, not the screen.")
    ] = None,
    env: Env = None,
) -> None:
    """Draft a manifest from Python functions or an MCP server's tools, for you to confirm."""
    from demur.integrations.drafting.functions import signatures_in
    from demur.integrations.drafting.text import manifest_text

    if not (command or python):
        raise InputError("give --python FILE, or -- and the command that starts an MCP server")
    if command and command[0].partition(":")[0].endswith(".py") and not python:
        raise InputError(f"give --python {command[0]} for its functions, or -- python FILE if it is a server")
    if out and (out.exists() or out.is_symlink()):
        raise InputError(f"{out} exists, and a draft never replaces a file; choose another")
    tools = [tool for place in dict.fromkeys(python or []) for tool in signatures_in(place)]
    tools += _served(command, handed_on(env)) if command else []
    if out is None:
        print(manifest_text(tools), end="")
    else:
        with out.open("x", encoding="utf-8") as file:
            file.write(manifest_text(tools))
    notice(f"check each line marked CONFIRM{f' in {out}' if out else ''}, and fill in the directories")


def _served(command: list[str], environment: dict[str, str]) -> "list[Signature]":
    import asyncio

    try:
        from demur.integrations.drafting.servers import signatures_of
    except ImportError as error:
        raise missing_extra("drafting from a server", "mcp") from error
    return asyncio.run(signatures_of(command, environment))
