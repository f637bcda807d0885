"""`demur mcp`."""

import os
from typing import Annotated

import typer

from demur.cli import options
from demur.cli.output import notice
from demur.core.errors import ConfigurationError, missing_extra

Env = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="An environment variable to hand on to the server. Repeatable."),
]


def mcp(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Starts the MCP server.")],
    manifest: options.Manifest = None,
    policy: options.Policy = None,
    approvals: options.Approvals = None,
    config: options.Config = None,
    agent: Annotated[str, typer.Option(metavar="NAME", help="The client, as the manifest names it.")] = "",
    env: Env = None,
    trust_annotations: Annotated[
        bool, typer.Option("--trust-annotations", help="Declare tools from the server's own hints.")
    ] = False,
) -> None:
    """Put the gate in front of an MCP server, over standard input and output."""
    import asyncio

    environment = handed_on(env)
    try:
        from demur.integrations.mcp.hints import HintedGate
        from demur.integrations.mcp.proxy import run_proxy
    except ImportError as error:
        raise missing_extra("the proxy", "mcp") from error

    settings = {"manifest": manifest, "policy": policy, "approvals": approvals or None, "config": config}
    with HintedGate(trust_annotations=trust_annotations, **settings) as gate:
        asyncio.run(run_proxy(command, environment, gate, agent, notice))


def handed_on(names: list[str] | None) -> dict[str, str]:
    if missing := [name.partition("=")[0] for name in names or [] if name not in os.environ]:
        raise ConfigurationError(f"--env {missing[0]}: give only the name of a variable that is set")
    return {name: os.environ[name] for name in names or []}
