"""`demur tokens`: who may call the server, and who has signed in to it."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from demur.cli import homes, options
from demur.cli.output import notice, say
from demur.core.errors import DemurError, InputError

if TYPE_CHECKING:
    from demur.server.tokens import Tokens
    from demur.settings import Settings
    from demur.store.approvals.keys import TrustedKey

app = typer.Typer(
    help="Manage the bearer tokens of `demur serve`, and people's access.", no_args_is_help=True
)

_Name = Annotated[str, typer.Argument(help="Who or what holds the token.")]
_Listed = Annotated[str, typer.Argument(help="The name, as `demur tokens list` shows it.")]
_Formats = Annotated[
    list[str] | None,
    typer.Option("--format", metavar="NAME", help="Read its records only as this format; repeatable."),
]
_Untrusted = Annotated[
    bool, typer.Option("--untrusted", help="Let it assert no system field: all that it sends is untrusted.")
]
_Agent = Annotated[str | None, typer.Option(metavar="NAME", help="Let it submit only this agent's actions.")]
_Any = Annotated[
    bool, typer.Option("--any", help="Let it submit every kind and format, and believe all that it asserts.")
]


def _open(config: options.Config, maps: options.Maps = None) -> "tuple[Tokens, Settings]":
    from demur.server.tokens import Tokens
    from demur.settings import load_settings

    settings = load_settings(config, maps=maps or None)
    return Tokens(homes.folder(settings)), settings


def _job(
    settings: "Settings", formats: list[str] | None, agent: str | None, *, untrusted: bool, anything: bool
) -> tuple[Sequence[str], str]:
    """The formats and the agent that these options state."""
    from demur.kinds.actions.fields import FORMAT
    from demur.kinds.alerts.reading.reader import Reader
    from demur.kinds.changes.fields import FORMATS
    from demur.server.tokens import ANY, HOOK_EVENTS, UNTRUSTED

    if agent is not None and not agent.strip():
        raise InputError("--agent is empty, which would leave the token unbound")
    if anything:
        if formats or agent or untrusted:
            raise InputError("--any lifts every limit, so it goes with no --format, --agent or --untrusted")
        return [ANY], ""
    if untrusted:
        if formats or agent:
            raise InputError("a format or an agent's call has system fields, which --untrusted rules out")
        return UNTRUSTED, ""
    if not (formats or agent):
        raise InputError("say what the token may submit: --format NAME, --agent NAME, --untrusted or --any")
    if formats:
        known = [*Reader(maps=settings.maps).formats, *FORMATS, FORMAT, HOOK_EVENTS]
        if strangers := sorted(set(formats) - set(known)):
            raise InputError(f"no format is named {strangers[0]}; there are: {', '.join(known)}")
    return formats or (), agent or ""


@app.command()
def new(
    name: _Name,
    role: Annotated[
        Literal["submit", "review", "administer", "monitor"], typer.Option(help="What it may do.")
    ] = "submit",
    formats: _Formats = None,
    untrusted: _Untrusted = False,
    agent: _Agent = None,
    anything: _Any = False,
    maps: options.Maps = None,
    config: options.Config = None,
) -> None:
    """Make a token and print its secret, which is shown only now. A submitter's job must be stated."""
    from demur.server.tokens import Role

    tokens, settings = _open(config, maps)
    if role == "submit" or formats or untrusted or anything or agent is not None:
        job = _job(settings, formats, agent, untrusted=untrusted, anything=anything)
        print(tokens.create(name, Role(role), *job))
    else:
        print(tokens.create(name, Role(role)))


@app.command()
def limit(
    name: _Name,
    formats: _Formats = None,
    untrusted: _Untrusted = False,
    agent: _Agent = None,
    anything: _Any = False,
    maps: options.Maps = None,
    config: options.Config = None,
) -> None:
    """State anew what a token may submit. Its secret stays the same."""
    tokens, settings = _open(config, maps)
    tokens.limit(name, *_job(settings, formats, agent, untrusted=untrusted, anything=anything))
    notice(f"the token {name} has its new job from the next request on")


@app.command("list")
def list_tokens(config: options.Config = None) -> None:
    """Show each token's name, state, role, date and limits, and then each person who has signed in."""
    from demur.server.people import People

    store, settings = _open(config)
    tokens, people = store.all(), People(homes.folder(settings)).all()
    if not tokens:
        notice("no tokens yet; make one with `demur tokens new NAME --format FORMAT`")
    width = max([len(token.name) for token in tokens] + [len(person.name) for person in people], default=0)
    for token in tokens:
        state = "revoked" if token.revoked else "active"
        limits = f"  formats {','.join(token.formats)}" * bool(token.formats)
        limits += f"  agent {token.agent}" * bool(token.agent)
        limits += "  no stated job, so untrusted; see `demur tokens limit`" * token.lacks_a_job
        say(f"{token.name:{width}}  {state:7}  {token.role}  {token.created:%Y-%m-%d}{limits}")
    for person in people:
        state = "revoked" if person.revoked else "active"
        origin = f"subject {person.subject!r} of {person.issuer}"
        say(f"{person.name:{width}}  {state:7}  person  {person.admitted:%Y-%m-%d}  {origin}")


@app.command()
def revoke(name: _Listed, config: options.Config = None) -> None:
    """Refuse a token or a person from the next request on, and void their unspent approvals."""
    from demur.server.people import MARK, People

    tokens, settings = _open(config)
    if MARK in name:
        key = People(homes.folder(settings)).revoke(name)
        notice(f"ended the sessions of {name}, who cannot sign in again until `demur tokens readmit`")
    else:
        key = tokens.revoke(name)
        notice(f"revoked the token {name}")
    if key:
        try:
            count = _withdraw_unspent(key, settings)
        except DemurError as error:
            notice(f"its unspent approvals are void, but could not be counted: {error}")
        else:
            notice(f"voided {count} unspent approval{'s' * (count != 1)}")


@app.command()
def readmit(name: _Listed, config: options.Config = None) -> None:
    """Let a revoked person sign in again. Their old sessions and approvals stay void."""
    from demur.server.people import People

    People(homes.folder(_open(config)[1])).readmit(name)
    notice(f"{name} may sign in again")


def _withdraw_unspent(key: "TrustedKey", settings: "Settings") -> int:
    """They fell with their key. Each is revoked by name as well, so that its review shows it."""
    from demur.files.ledger_mark import last_restore
    from demur.store.approvals.signed import ApprovalStore, Verifier
    from demur.store.ledger import Transaction

    home, now = homes.folder(settings), datetime.now(UTC)
    store, verifier = ApprovalStore(home), Verifier([key], last_restore(home))
    revoked, standing = store.revoked_ids(), set[str]()
    for path in store.token_files():
        with suppress(InputError, OSError):  # Another's, or one that approves nothing.
            approval = verifier.verify(path.read_text(errors="replace").strip())
            if approval.not_after > now and approval.id.casefold() not in revoked:
                standing.add(approval.id)
    if standing:
        with homes.ledger(settings, "write") as ledger, ledger.reading() as connection:
            standing -= set(Transaction(connection).spent_by_others(standing, case_digest=""))
    for approval_id in standing:
        store.revoke(approval_id)
    return len(standing)
