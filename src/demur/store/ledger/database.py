"""Opening, locking and failing, which are alike on SQLite and PostgreSQL."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, exc, inspect, select

from demur.core.errors import LedgerError
from demur.store.ledger.schema import REVISION, identity

LOCK_WAIT_SECONDS = 30.0

_log = logging.getLogger("demur.store.ledger")

# Alembic keeps its context in globals, and closing a new file would drop another thread's locks on it.
_opening = threading.Lock()


class Database(ABC):
    place: str
    """Follows "the ledger" in messages, so it holds no secret."""
    _engine: Engine
    _driver_error: type[Exception]

    def __init__(self) -> None:
        self._wait = LOCK_WAIT_SECONDS
        # Threads queue here rather than in the database: SQLite waits by polling, and connections are few.
        self._writer = threading.Lock()

    def identity(self) -> str | None:
        """Which ledger this is, whatever its schema. None if there is none here."""
        with self.reading() as connection:
            if not inspect(connection).has_table(identity.name):
                return None
            return str(connection.scalar(select(identity).limit(1))).encode(errors="replace").decode()

    def prepare(self, *, keep_copy: bool = True) -> None:
        """Make the tables, or bring them up to date."""
        with _opening:
            self._create()
            self._migrate(keep_copy)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One snapshot, which neither waits for writers nor delays them."""
        with self._transaction("read") as connection:
            self._begin_reading(connection)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """The write lock, held from the first read, so that what was read is still true at the commit."""
        if not self._writer.acquire(timeout=self._wait):
            raise self._failure("write", "database is locked")
        try:
            with self._transaction("write") as connection:
                self._begin_writing(connection)
                yield connection
                self._before_commit(connection)
        finally:
            self._writer.release()

    @abstractmethod
    def drop_old_pages(self) -> None:
        """After deleting, remove what copies can be removed without holding up writers."""

    @abstractmethod
    def drop_copies(self) -> list[str]:
        """Remove the copies that migrations left, and return their names."""

    @abstractmethod
    def _copy_before_migrating(self, connection: Connection, revision: str) -> str:
        """Called under the write lock. Returns the copy's name."""

    @abstractmethod
    def compact(self) -> None:
        """Rewrite the tables, leaving no trace of deleted rows in them. Writers wait meanwhile."""

    @abstractmethod
    def _begin_reading(self, connection: Connection) -> None: ...

    @abstractmethod
    def _begin_writing(self, connection: Connection) -> None: ...

    def _create(self) -> None:  # noqa: B027
        pass

    def _before_commit(self, connection: Connection) -> None:  # noqa: B027
        pass

    def _borrow(self, verb: str) -> Connection:
        return self._engine.connect()

    def _give_back(self, verb: str, connection: Connection) -> None:
        connection.close()

    @contextmanager
    def _transaction(self, verb: str) -> Iterator[Connection]:
        try:
            connection = self._borrow(verb)
            try:
                with connection.begin():
                    yield connection
            except BaseException:
                connection.close()
                raise
            self._give_back(verb, connection)
        except exc.DBAPIError as error:
            raise self._failure(verb, error.orig) from error
        except exc.TimeoutError as error:
            raise self._failure(verb, "every connection is busy") from error
        except (self._driver_error, exc.PendingRollbackError) as error:
            raise self._failure(verb, error) from error

    def _failure(self, verb: str, cause: object) -> LedgerError:
        return LedgerError(f"cannot {verb} the ledger {self.place}: {cause}")

    def _migrate(self, keep_copy: bool) -> None:
        with self.reading() as connection:
            if _revisions(connection) == [REVISION]:
                return
        from demur.store.ledger.migrations import refuse_newer, upgrade

        copy = None
        with self.writing() as connection:
            found = _revisions(connection)  # Another process may have been first.
            refuse_newer(found)
            if keep_copy and found and found != [REVISION]:
                copy = self._copy_before_migrating(connection, found[0])
            upgrade(connection)
        if copy:
            _log.warning(
                "upgraded the ledger %s, which older releases will now refuse; it is kept as it was in %s, "
                "which holds evidence, until you or the next erasure remove that",
                self.place,
                copy,
            )


def _revisions(connection: Connection) -> list[str]:
    if not inspect(connection).has_table("alembic_version"):
        return []
    return list(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalars())
