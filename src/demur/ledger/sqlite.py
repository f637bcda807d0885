"""A ledger in one file."""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine

from demur.ledger.database import Database


class Sqlite(Database):
    _driver_error = sqlite3.Error

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.place = f"at {self.path}"
        self._engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1, hide_parameters=True
        )
        super().__init__()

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
        # Assessments run to a few kB, and large pages halve the cost of writing them in bulk.
        connection.executescript("PRAGMA page_size = 16384; PRAGMA cache_size = -16000")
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


def index_is_sound(connection: Connection) -> bool:
    """Whether the indexes agree with the tables. Look-ups read the former, verification the latter."""
    return bool(connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() == "ok")
