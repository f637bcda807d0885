"""`demur hook claude-code`: setting the hook up. The hook itself is dispatched before typer is loaded."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import homes
from demur.cli.agents import allowances
from demur.cli.output import notice
from demur.core.errors import ConfigurationError

app = typer.Typer(help="Gate a coding agent's tool calls.", no_args_is_help=True)
claude_code = typer.Typer(
    help="With no command, answer the PreToolUse event on standard input. That takes --server URL,"
    " --token-file FILE, --config FILE, --home FOLDER, --timeout SECONDS and --observe."
)
app.add_typer(claude_code, name="claude-code")

_Scope = Annotated[
    Path | None,
    typer.Option("--project", metavar="FOLDER", help="Use this project's settings. [default: the user's]"),
]
_Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Settings that name your own manifest, policy or home.")
]


@claude_code.command()
def install(
    project: _Scope = None,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="Ask this server. [default: decide in process]")
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Holds its token. [default: the first token's file]")
    ] = None,
    config: _Config = None,
    observe: Annotated[
        bool, typer.Option("--observe", help="Record what would be stopped, and stop nothing.")
    ] = False,
) -> None:
    """Add the hook to Claude Code's settings, or replace it there."""
    from demur.files.home import FIRST_TOKEN
    from demur.integrations.hooks import installation
    from demur.integrations.hooks.client import Address
    from demur.integrations.hooks.profile import check_settings

    home = homes.for_calls(config)
    options = ["--home", str(home)]
    if server is None:
        if token_file:
            raise ConfigurationError("--token-file needs --server")
        check_settings(config, home)
        options += ["--config", str(config.absolute())] if config else []
    else:
        if config:
            raise ConfigurationError("a server uses its own settings; give --config to `demur serve`")
        if not Address(server).is_loopback and token_file is None:
            raise ConfigurationError("a gate on another machine needs --token-file")
        token_file = (token_file or home / FIRST_TOKEN).absolute()
        if not token_file.is_file():
            raise ConfigurationError(
                f"there is no token in {token_file}; start `demur serve` once, or name one"
            )
        options += ["--server", server, "--token-file", str(token_file)]
    path = installation.settings_file(project)
    installation.install(path, options, observe=observe)
    notice(f"installed the hook in {path}" + ", observing only" * observe)
    for warning in installation.warnings(path):
        notice(warning)


@claude_code.command()
def uninstall(project: _Scope = None) -> None:
    """Take the hook out of Claude Code's settings. Other hooks stay."""
    from demur.integrations.hooks import installation

    path = installation.settings_file(project)
    notice(f"removed the hook from {path}" if installation.uninstall(path) else f"the hook is not in {path}")


for name, command in allowances.COMMANDS.items():
    app.command(name)(command)
    claude_code.command(name)(command)
