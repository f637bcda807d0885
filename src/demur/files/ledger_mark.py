"""A home's record of which ledger is its own, so that a lost one is never taken for a first start."""

from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.files.records import FORMAT, read_record
from demur.files.writing import replace_file

NAME = "ledger-id.json"


class LedgerMark(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    ledger: str
    """The identity from which its chain starts."""
    in_postgres: bool
    restored: datetime | None = None
    """When it last lost entries to a restore, and with them the knowledge of what had been spent."""
    spent_at: int = 0
    """The ledger's length when this home last spent an approval in it. A shorter ledger is an older copy."""


def read_mark(home: Path) -> LedgerMark | None:
    return read_record(home / NAME, LedgerMark) if (home / NAME).exists() else None


def write_mark(home: Path, mark: LedgerMark) -> None:
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    replace_file(home / NAME, msgspec.json.encode(mark), mode=0o600)


def last_restore(home: Path) -> datetime | None:
    return mark.restored if (mark := read_mark(home)) else None
