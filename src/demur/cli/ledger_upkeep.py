"""`demur ledger erase`, `backup` and `restore`."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from demur.cli.output import printable
from demur.core.errors import InputError


def erase(
    older_than: Annotated[str, typer.Option(metavar="DURATION", help="How long evidence is kept: 90d.")],
    compact: Annotated[
        bool, typer.Option("--compact", help="Then rewrite the database's files. The gate waits meanwhile.")
    ] = False,
) -> None:
    """Erase old evidence for good. The chain still verifies, and records the erasure."""
    from demur.files.home import open_home
    from demur.ledger import Ledger
    from demur.review import retention

    before = ago(older_than)
    with Ledger(open_home()) as ledger:
        count = retention.erase(ledger, before)
        print(f"Erased the evidence of {count:,} recorded before {before:%Y-%m-%d %H:%M} UTC.", flush=True)
        if compact:
            ledger.compact()


def backup(file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")]) -> None:
    """Copy a SQLite ledger as it stands, while the gate runs."""
    from demur.files.home import open_home
    from demur.ledger import Ledger

    home = open_home()
    with Ledger(home) as ledger:
        ledger.back_up(file)
    print(printable(f"Saved {file}. Keys, approvals and revocations are not in it; they are in {home}."))


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `demur ledger backup`.")],
) -> None:
    """Verify a backup and load it into an empty ledger, in SQLite or PostgreSQL."""
    from demur.files.home import open_home
    from demur.ledger import Ledger

    with Ledger(open_home()) as ledger:
        count = ledger.restore(file).entries
    print(
        printable(f"Restored {count:,} {'entry' if count == 1 else 'entries'} to the ledger {ledger.place}.")
    )
    print("Single-use approvals spent since the backup can be used again; revoke any that have not expired.")


def ago(duration: str) -> datetime:
    from demur.files.times import parse_duration

    if re.fullmatch(r"[\d.\s]+m\s*", duration.lower()):
        raise InputError(f"{duration.strip()} could be minutes or months; give it in days, such as 180d")
    try:
        return datetime.now(UTC) - parse_duration(duration)
    except OverflowError as error:
        raise InputError(f"{duration} is too long a time") from error
