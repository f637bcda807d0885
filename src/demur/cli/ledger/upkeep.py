"""`demur ledger erase`, `backup` and `restore`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from demur.cli import homes, options
from demur.cli.output import say
from demur.core.errors import InputError


def erase(
    older_than: Annotated[
        str, typer.Option(metavar="TIME", help="How long evidence is kept, such as 90d, or since what date.")
    ],
    compact: Annotated[
        bool, typer.Option("--compact", help="Then rewrite the database's files. The gate waits meanwhile.")
    ] = False,
    config: options.Config = None,
) -> None:
    """Erase old evidence for good. The chain still verifies, and records the erasure."""
    from demur.files.times import parse_moment
    from demur.server.review import retention

    settings = homes.find(config)
    before = parse_moment(older_than, settings.timezone, settings.day_first)
    if before > datetime.now(UTC):
        raise InputError(f"{older_than.strip()!r} is in the future, so it would erase all evidence")
    with homes.ledger(settings, "read") as ledger:
        count = retention.erase(ledger, before)
        print(
            f"Erased the evidence of {count:,} case{'s' * (count != 1)} recorded before {before:%Y-%m-%d %H:%M} UTC.",
            flush=True,
        )
        if compact:
            ledger.compact()


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")], config: options.Config = None
) -> None:
    """Copy a SQLite ledger as it stands, while the gate runs."""
    settings = homes.find(config)
    with homes.ledger(settings, "back up") as ledger:
        ledger.back_up(file)
    home = homes.folder(settings)
    say(f"Saved {file}. Keys, approvals and revocations are not in it; they are in {home}.")


def restore(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="From `demur ledger backup`.")] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Accept a ledger that pg_restore or a file copy has put back.")
    ] = False,
    config: options.Config = None,
) -> None:
    """Verify a backup and load it into an empty ledger. Earlier single-use approvals become void."""
    if in_place == (file is not None):
        raise InputError("give either a backup or --in-place")
    settings = homes.find(config)
    homes.folder(settings)
    with homes.ledger(settings, "restore") as ledger:
        found, may_have_lost = ledger.restore(file)
        last = ledger.last_time()
    entries = f"{found.entries:,} {'entry' if found.entries == 1 else 'entries'}"
    say(f"Restored {entries} to the ledger {ledger.place}.")
    if not may_have_lost:
        print("That is the whole of this home's ledger, so nothing was forgotten.")
        return
    since = f"after {last:%Y-%m-%d %H:%M:%S} UTC" if last else "since the backup"
    print("Single-use approvals made before now are void, since any may have been spent; approve again.")
    print(
        f"Verdicts and suspensions {since} are gone: rules that were suspended, and patterns and hosts that "
        "were held, can close again. Serve with --shadow until those verdicts have been given again."
    )
