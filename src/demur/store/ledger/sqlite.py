"""A ledger in one file."""

import glob
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine

from demur.core.errors import InputError, LedgerError
from demur.store.ledger.database import LOCK_WAIT_SECONDS, Database

_MOST_IDLE = 4


class Sqlite(Database):
    _driver_error = sqlite3.Error

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.place = f"at {self.path}"
        self._engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1, hide_parameters=True
        )
        # A pool's upkeep costs more than a small transaction, so some are kept out of it. Writers also get
        # the same one each time, since SQLite drops a connection's cached pages when another has written.
        self._idle: dict[str, list[Connection]] = {"read": [], "write": []}
        super().__init__()

    def close(self) -> None:
        idle, self._idle = self._idle, {}
        for connection in (*idle.get("read", ()), *idle.get("write", ())):
            connection.close()
        super().close()

    def identity(self) -> str | None:
        # Opening an emptied file would discard its write-ahead log, which may be all that is left.
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.path.stat().st_size:
                return super().identity()
        return None

    def drop_copies(self) -> list[str]:
        copies = sorted(self.path.parent.glob(f"{glob.escape(self.path.name)}.schema-*"))
        try:
            for copy in copies:
                copy.unlink(missing_ok=True)
        except OSError as error:
            raise self._failure("remove an old copy of", error.strerror) from error
        return list(map(str, copies))

    def _copy_before_migrating(self, connection: Connection, revision: str) -> str:
        copy = self.path.with_name(f"{self.path.name}.schema-{revision}")
        draft = copy.with_name(f"{copy.name}.part")
        try:
            draft.unlink(missing_ok=True)
            copy_ledger(self.path, draft)
            draft.replace(copy)
        except (OSError, InputError, LedgerError) as error:
            raise self._failure("upgrade", f"it must be copied first: {error}") from error
        return str(copy)

    def drop_old_pages(self) -> None:
        # Emptying the log holds the write lock while it waits for readers, so each try is brief.
        deadline = time.monotonic() + self._wait
        with self._transaction("write"), closing(self._connect()) as connection:
            connection.executescript("PRAGMA busy_timeout = 50; PRAGMA wal_checkpoint(PASSIVE)")
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise self._failure(
                        "finish erasing from", "a long read still uses the old pages; try again"
                    )
                time.sleep(0.2)

    def compact(self) -> None:
        with self._transaction("compact") as connection:
            connection.exec_driver_sql("VACUUM")
        self.drop_old_pages()

    def _borrow(self, verb: str) -> Connection:
        try:
            return self._idle[verb].pop()
        except LookupError:
            return self._engine.connect()

    def _give_back(self, verb: str, connection: Connection) -> None:
        if (idle := self._idle.get(verb)) is not None and len(idle) < _MOST_IDLE:
            idle.append(connection)
        else:
            connection.close()

    def _begin_reading(self, connection: Connection) -> None:
        connection.connection.cursor().execute("BEGIN")

    def _begin_writing(self, connection: Connection) -> None:
        connection.connection.cursor().execute("BEGIN IMMEDIATE")

    def _create(self) -> None:
        # SQLite gives its journal files the mode of this one.
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise self._failure("create", error.strerror) from error

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            uri=True,
            timeout=self._wait,
            isolation_level=None,
            check_same_thread=False,
        )
        # Text damaged in place must reach verification, which can name the entry.
        connection.text_factory = lambda text: text.decode(errors="surrogateescape")
        # A commit writes whole pages, most of them for one new key in an index, so small ones cost least.
        connection.executescript("PRAGMA page_size = 4096; PRAGMA cache_size = -16000")
        self._use_write_ahead_log(connection)
        # A commit returns only once it is on the disk; macOS needs `fullfsync` for that.
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        return connection

    def _use_write_ahead_log(self, connection: sqlite3.Connection) -> None:
        # When two processes switch a new file at once, SQLite fails one of them without waiting.
        deadline = time.monotonic() + self._wait
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


def copy_ledger(source: Path, copy: Path) -> None:
    """One snapshot, taken while writers carry on. It has no free pages, so nothing that was erased."""
    try:
        copy.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise InputError(f"{copy}: {error.strerror}") from error
    try:
        uri = f"{source.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_SECONDS)) as connection:
            # Any other database would pass for an empty ledger.
            connection.execute("SELECT id FROM identity")
            connection.execute("VACUUM INTO ?", (copy.absolute().as_uri(),))
        with copy.open("r+b") as file:
            os.fsync(file.fileno())
    except BaseException as error:
        copy.unlink()
        if isinstance(error, sqlite3.Error):
            raise LedgerError(f"cannot copy {source} as a ledger: {error}") from error
        raise
