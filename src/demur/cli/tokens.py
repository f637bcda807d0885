"""`demur tokens`: who may call the resident gate."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from demur.cli import options
from demur.cli.output import notice, printable
from demur.core.errors import InputError

if TYPE_CHECKING:
    from demur.server.tokens import Tokens
    from demur.settings import Settings

app = typer.Typer(help="Manage the bearer tokens of `demur serve`.", no_args_is_help=True)

_Name = Annotated[str, typer.Argument(help="Who or what holds the token.")]


def _open(config: options.Config, maps: options.Maps = None) -> "tuple[Tokens, Settings]":
    from demur.files.home import open_home
    from demur.server.tokens import Tokens
    from demur.settings import load_settings

    settings = load_settings(config, maps=maps or None)
    return Tokens(open_home(settings.home)), settings


@app.command()
def new(
    name: _Name,
    role: Annotated[
        Literal["submit", "review", "administer", "monitor"], typer.Option(help="What it may do.")
    ] = "submit",
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", metavar="NAME", help="Read its records only as this format; repeatable."),
    ] = None,
    untrusted: Annotated[
        bool,
        typer.Option("--untrusted", help="Let it assert no system field: all that it sends is untrusted."),
    ] = False,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Let it submit only this agent's actions.")
    ] = None,
    maps: options.Maps = None,
    config: options.Config = None,
) -> None:
    """Make a token and print its secret, which is shown only now."""
    from demur.core import action_fields, change_fields
    from demur.core.case import UNKNOWN_FORMAT
    from demur.readers import Reader
    from demur.server.tokens import Role

    tokens, settings = _open(config, maps)
    if agent is not None and not agent.strip():
        raise InputError("--agent is empty, which would leave the token unbound")
    if formats:
        known = [*Reader(maps=settings.maps).formats, *change_fields.FORMATS, action_fields.FORMAT]
        if strangers := sorted(set(formats) - set(known)):
            raise InputError(f"no format is named {strangers[0]}; there are: {', '.join(known)}")
    if untrusted:
        if formats or agent:
            raise InputError("a format or an agent's call has system fields, which --untrusted rules out")
        formats = [UNKNOWN_FORMAT, *change_fields.FORMATS]
    print(tokens.create(name, Role(role), formats or (), agent or ""))


@app.command("list")
def list_tokens(config: options.Config = None) -> None:
    """Show each token: name, state, role, date made, and limits."""
    tokens = _open(config)[0].all()
    if not tokens:
        notice("no tokens yet; make one with `demur tokens new NAME`")
    width = max((len(token.name) for token in tokens), default=0)
    for token in tokens:
        state = "revoked" if token.revoked else "active"
        limits = f"  formats {','.join(token.formats)}" * bool(token.formats)
        limits += f"  agent {token.agent}" * bool(token.agent)
        print(printable(f"{token.name:{width}}  {state:7}  {token.role}  {token.created:%Y-%m-%d}{limits}"))


@app.command()
def revoke(name: _Name, config: options.Config = None) -> None:
    """Refuse a token from the next request on."""
    _open(config)[0].revoke(name)
    notice(f"revoked the token {name}")
