"""Opening, locking and failing: the part of the ledger that is particular to SQLite."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, QueuePool, create_engine, inspect
from sqlalchemy.exc import DBAPIError

from demur.core.errors import LedgerError
from demur.ledger.schema import REVISION

LOCK_WAIT_SECONDS = 30.0

# Alembic keeps its context in globals, and closing a new file would drop another thread's locks on it.
_opening = threading.Lock()


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        # Threads queue here rather than in SQLite, which waits by polling.
        self._writer = threading.Lock()
        self._engine = create_engine(
            "sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1, hide_parameters=True
        )
        try:
            with _opening:
                self._create_file()
                self._migrate()
        except LedgerError:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One snapshot, which neither waits for writers nor delays them."""
        with self._transaction("BEGIN", "read") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """The write lock, held from the first read, so that what was read is still true at the commit."""
        if not self._writer.acquire(timeout=LOCK_WAIT_SECONDS):
            raise self._failure("write", "database is locked")
        try:
            with self._transaction("BEGIN IMMEDIATE", "write") as connection:
                yield connection
        finally:
            self._writer.release()

    @contextmanager
    def _transaction(self, begin: str, verb: str) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.connection.cursor().execute(begin)
                yield connection
        except DBAPIError as error:
            raise self._failure(verb, error.orig) from error
        except sqlite3.Error as error:
            raise self._failure(verb, error) from error

    def _failure(self, verb: str, cause: object) -> LedgerError:
        return LedgerError(f"cannot {verb} the ledger at {self._path}: {cause}")

    def _create_file(self) -> None:
        # SQLite gives its journal files the mode of this one.
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with suppress(FileExistsError):
                self._path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise self._failure("create", error.strerror) from error

    def _migrate(self) -> None:
        with self.reading() as connection:
            if _revisions(connection) == [REVISION]:
                return
        from demur.ledger.migrations import upgrade

        with self.writing() as connection:
            upgrade(connection)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",
            uri=True,
            timeout=LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        # Text damaged in place must reach verification, which can name the entry.
        connection.text_factory = lambda text: text.decode(errors="surrogateescape")
        # Assessments run to a few kB, and large pages halve the cost of writing them in bulk.
        connection.executescript("PRAGMA page_size = 16384; PRAGMA cache_size = -16000")
        _use_write_ahead_log(connection)
        # A commit returns only once it is on the disk; macOS needs `fullfsync` for that.
        connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")
        return connection


def index_is_sound(connection: Connection) -> bool:
    """Whether the indexes agree with the tables. Look-ups read the former, verification the latter."""
    return bool(connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() == "ok")


def _revisions(connection: Connection) -> list[str]:
    if not inspect(connection).has_table("alembic_version"):
        return []
    return list(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalars())


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # When two processes switch a new file at once, SQLite fails one of them without waiting.
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
