"""`demur ledger`: verify the record of decisions, its checkpoints and its receipts."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from demur.cli import homes, options
from demur.cli.ledger import replay, upkeep
from demur.cli.output import notice, printable, say
from demur.core.errors import ConfigurationError, InputError

app = typer.Typer(help="Verify, replay, back up and erase the record of decisions.", no_args_is_help=True)

_JSON_FORMAT = 1
_MAX_CHECKPOINT_BYTES = 64 * 1024

_AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write to a new file, not standard output.")]


@app.command()
def verify(
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also catch a cut tail or a rewritten chain.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The public key that signed the checkpoint.")
    ] = None,
    retention: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Also fail if younger evidence was erased: 90d.")
    ] = None,
    as_json: _AsJson = False,
    config: options.Config = None,
) -> None:
    """Check that nothing was edited, reordered or removed. Exits 1 if something was."""
    import msgspec

    from demur.files.home import home_path
    from demur.files.times import parse_period
    from demur.store import signing
    from demur.store.ledger import checkpoints
    from demur.store.ledger.verification import Tampering

    settings, known = homes.find(config), None
    kept_since = None if retention is None else datetime.now(UTC) - parse_period(retention)
    if checkpoint:
        signer = signing.read_key(key) if key else checkpoints.existing_key(home_path(settings.home))
        known = checkpoints.read(_read_token(checkpoint), signer)
    elif key:
        raise InputError("--key checks a checkpoint's signature, so it needs --checkpoint")
    with homes.ledger(settings, "verify") as ledger:
        result = ledger.verify(known)
    until = result.erased_until
    if result.intact and kept_since and until and until >= kept_since:
        early = Tampering(
            f"evidence was erased up to {until:%Y-%m-%d %H:%M} UTC, within the last {retention}"
        )
        result = msgspec.structs.replace(result, tampering=early)

    if as_json:
        fault = result.tampering
        report = {
            "format": _JSON_FORMAT,
            "intact": result.intact,
            "ledger": result.ledger,
            "entries": result.entries,
            "checkpoint_entries": known and known.entries,
            "first_bad_entry": fault and fault.sequence,
            "reason": fault and fault.reason,
            "erased": result.erased,
            "erased_until": until and until.isoformat(),
        }
        print(json.dumps(report))
    elif result.tampering:
        say(f"Tampered: {result.tampering}.")
    else:
        print(f"Intact: {result.entries:,} {'entry' if result.entries == 1 else 'entries'}.")
        if until:
            print(f"Evidence was erased from {result.erased:,}, recorded up to {until:%Y-%m-%d %H:%M} UTC.")
        if known:
            print(
                f"The checkpoint of {known.time:%Y-%m-%d %H:%M} UTC vouches for the first {known.entries:,}."
            )
        else:
            print("A cut tail or a rewritten chain shows only with --checkpoint.")
    if not result.intact:
        raise typer.Exit(1)


@app.command()
def checkpoint(out: _Out = None, config: options.Config = None) -> None:
    """Verify the ledger and sign where it stands. Keep the checkpoint on another machine."""
    from demur.store.ledger import checkpoints

    settings = homes.find(config)
    with homes.ledger(settings, "read") as ledger:
        _deliver(checkpoints.make(ledger, checkpoints.own_key(ledger, homes.folder(settings))), out)


@app.command("public-key")
def public_key(out: _Out = None, config: options.Config = None) -> None:
    """Export the public key that verifies this ledger's checkpoints and receipts."""
    from demur.store.ledger import checkpoints

    settings = homes.find(config)
    with homes.ledger(settings, "write") as ledger:
        key = checkpoints.own_key(ledger, homes.folder(settings))
    _deliver(json.dumps(key.as_dict(private=False)), out)


@app.command()
def receipt(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `demur assess --receipts`.")],
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The signer's public key. [default: this ledger's]")
    ] = None,
    as_json: _AsJson = False,
    config: options.Config = None,
) -> None:
    """Verify signed assessments, with no ledger or network. Exits 1 if any does not verify."""
    import msgspec

    from demur.files.home import LEDGER_KEY, home_path
    from demur.gate.exports import receipts
    from demur.store import signing

    key = key or home_path(homes.find(config).home) / LEDGER_KEY
    try:
        signer = signing.read_key(key)
    except ConfigurationError as error:
        raise ConfigurationError(f"{error}; give the signer's public key with --key") from error
    verified = failed = 0
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(receipts.MAX_TOKEN), ""), 1):
            if len(line) == receipts.MAX_TOKEN:
                raise InputError(f"{file}, line {number}: too long for a receipt")
            if line.isspace():
                continue
            try:
                found = receipts.read(line, signer)
            except InputError as error:
                failed += 1
                notice(f"{file}, line {number}: {error}")
                continue
            verified += 1
            subject = f"{found.base}..{found.head}" if found.head else found.case_digest
            gist = "{assessment_id}  {outcome}  ".format_map(found.assessment) + subject
            print(json.dumps(msgspec.to_builtins(found)) if as_json else printable(gist))
    if not verified + failed:
        raise InputError(f"{file}: holds no receipts")
    typer.echo(f"Verified {verified:,} of {verified + failed:,}.", err=as_json)
    if failed:
        raise typer.Exit(1)


for command in replay.replay, upkeep.erase, upkeep.backup, upkeep.restore:
    app.command()(command)


def _read_token(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MAX_CHECKPOINT_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _deliver(text: str, out: Path | None) -> None:
    if out is None:
        print(text)
        return
    try:
        # An older checkpoint may be the only proof of a cut, so none is ever replaced.
        with out.open("x", encoding="ascii") as file:
            print(text, file=file)
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from error
