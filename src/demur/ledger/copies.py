"""Backing up a SQLite ledger, and restoring one into either database."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, MetaData, func, select

from demur.core.errors import InputError, LedgerError
from demur.ledger.database import LOCK_WAIT_SECONDS, Database
from demur.ledger.sqlite import Sqlite
from demur.ledger.verification import Verification, verify


def back_up(source: Path, copy: Path) -> None:
    """One snapshot, taken while writers carry on. It has no free pages, so nothing that was erased."""
    try:
        copy.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise InputError(f"{copy}: {error.strerror}") from error
    try:
        uri = f"{source.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_SECONDS)) as connection:
            connection.execute(
                "SELECT id FROM identity"
            )  # Any other database would pass for an empty ledger.
            connection.execute("VACUUM INTO ?", (copy.absolute().as_uri(),))
    except BaseException as error:
        copy.unlink()
        if isinstance(error, sqlite3.Error):
            raise LedgerError(f"cannot copy {source} as a ledger: {error}") from error
        raise


def restore(backup: Path, target: Database, scratch: Path) -> Verification:
    """All or nothing. The backup may be of an older schema, so a copy of it is migrated first."""
    with TemporaryDirectory(dir=scratch) as folder:
        migrated = Path(folder, "ledger.db")
        back_up(backup, migrated)
        with closing(Sqlite(migrated)) as source, source.reading() as reading:
            found = verify(reading, None)
            if found.tampering:
                raise LedgerError(f"will not restore {backup}, which was tampered with: {found.tampering}")
            with target.writing() as writing:
                _copy_tables(reading, writing, target.place)
    return found


def _copy_tables(source: Connection, target: Connection, place: str) -> None:
    found = MetaData()
    found.reflect(source, only=lambda name, _: name != "alembic_version")
    target.execute(found.tables["identity"].delete())
    for table in found.sorted_tables:
        if target.execute(select(table).limit(1)).first():
            raise LedgerError(f"the ledger {place} is not empty; restore into a new home or database")
        for rows in source.execute(select(table)).mappings().partitions(200):
            target.execute(table.insert(), list(map(dict, rows)))
        if target.dialect.name == "postgresql" and (key := table.autoincrement_column) is not None:
            # Counted keys must carry on from the last. Without a counter this does nothing.
            target.execute(
                select(func.setval(func.pg_get_serial_sequence(table.name, key.name), func.max(key)))
            )
