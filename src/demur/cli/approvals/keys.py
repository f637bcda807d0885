"""`demur keys`: the keys whose signatures count as approvals."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.cli import homes, options
from demur.cli.output import notice, say
from demur.core.errors import ConfigurationError

if TYPE_CHECKING:
    from demur.store.approvals.keys import Keyring

app = typer.Typer(help="Manage the keys that sign approvals.", no_args_is_help=True)

_WHICH = "A key's id, or its owner's name."
_Which = Annotated[str, typer.Argument(metavar="KEY", help=_WHICH)]
_WhichOrOwn = Annotated[str | None, typer.Argument(metavar="[KEY]", help=f"{_WHICH} Default: your own.")]
_NewFile = Annotated[
    Path | None,
    typer.Option("--key", metavar="FILE", help="Write the new private key here, not under demur's home."),
]


def _keyring(config: Path | None) -> "Keyring":
    from demur.store.approvals.keys import Keyring

    return Keyring(homes.folder(homes.find(config)))


@app.command()
def new(
    owner: Annotated[str, typer.Argument(help="Who holds the key. Approvals name them as the approver.")],
    key: _NewFile = None,
    config: options.Config = None,
) -> None:
    """Make a signing key, trust it, and print its id."""
    print(_keyring(config).create(owner, key).id)


@app.command("list")
def list_keys(config: options.Config = None) -> None:
    """Show each trusted key: id, state, date added, owner, and private key if it is kept here."""
    keyring = _keyring(config)
    keys = keyring.keys()
    if not keys:
        notice("no keys yet; make one with `demur keys new OWNER`")
    for key in keys:
        private = keyring.private_path(key)
        kept = f"  {private}" if private.exists() else ""
        say(f"{key.id}  {key.state:7}  {key.added:%Y-%m-%d}  {key.owner}{kept}")


@app.command()
def rotate(which: _WhichOrOwn = None, key: _NewFile = None, config: options.Config = None) -> None:
    """Replace a key and print the new id. Earlier approvals stay valid until they expire."""
    keyring = _keyring(config)
    old = keyring.find(which) if which is not None else keyring.own_key()
    if key is None and old.state == "active" and not keyring.private_path(old).exists():
        raise ConfigurationError(
            f"key {old.id} is kept elsewhere; give --key FILE for its successor,"
            " or trust the owner's new key with `demur keys trust --replaces`"
        )
    print(keyring.rotate(old, key).id)


@app.command()
def revoke(which: _Which, config: options.Config = None) -> None:
    """Void every approval that a key has signed, for good."""
    from demur.store.approvals.keys import Keyring

    keyrings = [Keyring(home) for home in homes.in_use(config)]
    holders = [each for each in keyrings if each.named(which)]
    for keyring, key in [(each, each.find(which)) for each in holders or keyrings]:
        keyring.revoke(key)
        notice(f"revoked key {key.id} of {key.owner}, and every approval that it signed")


@app.command()
def export(
    which: _WhichOrOwn = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Take it from this private key.")] = None,
    config: options.Config = None,
) -> None:
    """Print a public key as a JWK, for `demur keys trust` on another machine."""
    keyring = _keyring(config)
    if key is not None and which is not None:
        raise typer.BadParameter("give KEY or --key, not both")
    chosen = keyring.find(which).public_key if which is not None else keyring.signing_key(key)
    print(json.dumps(chosen.as_dict(private=False)))


@app.command()
def trust(
    file: Annotated[Path, typer.Argument(help="A public key from `demur keys export`.")],
    owner: Annotated[str, typer.Option(help="Who holds the key. Approvals name them as the approver.")],
    replaces: Annotated[str | None, typer.Option(metavar="KEY", help="Retire this earlier key.")] = None,
    config: options.Config = None,
) -> None:
    """Accept approvals signed by a key that is kept elsewhere, and print its id."""
    from demur.store.signing import read_key

    keyring = _keyring(config)
    old = keyring.find(replaces) if replaces is not None else None
    trusted = keyring.trust(read_key(file), owner)
    if old is not None and old.id != trusted.id:
        keyring.retire(old)
    print(trusted.id)
