"""Restoring a SQLite ledger into either database."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, MetaData, func, select

from demur.core.errors import LedgerError
from demur.store.ledger.database import Database
from demur.store.ledger.sqlite import Sqlite, copy_ledger
from demur.store.ledger.verification import Verification, verify


def restore(
    backup: Path, target: Database, scratch: Path, before_commit: Callable[[Verification], None]
) -> Verification:
    """All or nothing. The backup may be of an older schema, so a copy of it is migrated first."""
    with TemporaryDirectory(dir=scratch) as folder:
        migrated = Path(folder, "ledger.db")
        copy_ledger(backup, migrated)
        with closing(Sqlite(migrated)) as source:
            source.prepare(keep_copy=False)
            with source.reading() as reading:
                found = verify(reading, None)
                if found.tampering:
                    raise LedgerError(
                        f"will not restore {backup}, which was tampered with: {found.tampering}"
                    )
                target.prepare()
                with target.writing() as writing:
                    _copy_tables(reading, writing, target.place)
                    before_commit(found)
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
