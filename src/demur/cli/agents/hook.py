"""`demur hook CLIENT`: setting the hook up. The hook itself is dispatched before typer is loaded."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import homes
from demur.cli.agents import allowances
from demur.cli.output import notice
from demur.core.errors import ConfigurationError
from demur.integrations.hooks.adapters import ADAPTERS
from demur.integrations.hooks.adapters.base import Adapter

app = typer.Typer(help="Gate a coding agent's tool calls.", no_args_is_help=True)

_Scope = Annotated[
    Path | None,
    typer.Option("--project", metavar="FOLDER", help="Use this project's settings. [default: the user's]"),
]
_Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Settings that name your own manifest, policy or home.")
]
_Server = Annotated[
    str | None, typer.Option(metavar="URL", help="Ask this server. [default: decide on this machine]")
]
_TokenFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Holds its token. [default: the first token's file]")
]
_InProcess = Annotated[
    bool, typer.Option("--in-process", help="Start no background process. Each call then loads the gate.")
]
_Observe = Annotated[bool, typer.Option("--observe", help="Record what would be stopped, and stop nothing.")]


def _commands(adapter: Adapter) -> typer.Typer:
    group = typer.Typer(
        short_help=f"The hook for {adapter.title}.",
        help=f"With no command, answer {adapter.title}'s {adapter.events[0]} event on standard input. That takes"
        " --server URL, --token-file FILE, --config FILE, --home FOLDER, --timeout SECONDS, --in-process"
        " and --observe.",
    )

    @group.command(help=f"Add the hook to {adapter.title}'s settings, or replace it there.")
    def install(
        project: _Scope = None,
        server: _Server = None,
        token_file: _TokenFile = None,
        config: _Config = None,
        in_process: _InProcess = False,
        observe: _Observe = False,
    ) -> None:
        from demur.integrations.hooks import installation

        home = homes.for_calls(config)
        if server is None:
            options = _local_options(home, token_file, config, in_process)
        else:
            options = _server_options(home, server, token_file, config, in_process)
        path = installation.settings_file(adapter, project)
        warnings = installation.install(adapter, path, ["--home", str(home), *options], observe=observe)
        notice(f"installed the hook in {path}" + ", observing only" * observe)
        for warning in warnings:
            notice(warning)

    @group.command(help=f"Take the hook out of {adapter.title}'s settings. Other hooks stay.")
    def uninstall(project: _Scope = None) -> None:
        from demur.integrations.hooks import installation

        path = installation.settings_file(adapter, project)
        was_there = installation.uninstall(adapter, path)
        notice(f"removed the hook from {path}" if was_there else f"the hook is not in {path}")

    return group


def _local_options(home: Path, token_file: Path | None, config: Path | None, in_process: bool) -> list[str]:
    from demur.integrations.hooks.profile import check_settings

    if token_file:
        raise ConfigurationError("--token-file needs --server")
    check_settings(config, home)
    return (["--config", str(config.absolute())] if config else []) + ["--in-process"] * in_process


def _server_options(
    home: Path, server: str, token_file: Path | None, config: Path | None, in_process: bool
) -> list[str]:
    from demur.files.home import FIRST_TOKEN
    from demur.integrations.hooks.client import Address

    if in_process:
        raise ConfigurationError("give --server or --in-process, not both")
    if config:
        raise ConfigurationError("a server uses its own settings; give --config to `demur serve`")
    if not Address(server).is_loopback and token_file is None:
        raise ConfigurationError("a gate on another machine needs --token-file")
    token_file = (token_file or home / FIRST_TOKEN).absolute()
    if not token_file.is_file():
        raise ConfigurationError(f"there is no token in {token_file}; start `demur serve` once, or name one")
    return ["--server", server, "--token-file", str(token_file)]


_groups = {name: _commands(adapter) for name, adapter in ADAPTERS.items()}
for name, group in _groups.items():
    app.add_typer(group, name=name)
for name, command in allowances.COMMANDS.items():
    app.command(name)(command)
    _groups["claude-code"].command(name)(command)
