"""One ledger: record, look up, verify."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec.structs import replace
from sqlalchemy import Column, ColumnElement, Connection, Row, bindparam, func, select

from demur.core.assessment import Assessment, Configuration
from demur.core.decision import Outcome
from demur.core.errors import ConfigurationError, InputError, LedgerError, missing_extra
from demur.files.home import empty_caches, forget_agent_sessions
from demur.files.ledger_mark import LedgerMark, read_mark, write_mark
from demur.files.text import id_key
from demur.store.ledger import chain, copies, erasure, firings, records
from demur.store.ledger.database import Database
from demur.store.ledger.driver import fetch
from demur.store.ledger.schema import bodies, configurations, entries, respellings
from demur.store.ledger.sqlite import Sqlite, copy_ledger
from demur.store.ledger.transaction import Transaction
from demur.store.ledger.verification import Checkpoint, Tampering, Verification, verify

if TYPE_CHECKING:
    from pydantic import SecretStr

FILE = "ledger.db"
Purpose = Literal["write", "read", "verify", "back up", "restore"]
"""Only to write, in a home that never had a ledger, is one made. A backup leaves an old schema alone."""

_log = logging.getLogger("demur.store.ledger")
_ID_PREFIX = re.compile(r"[0-9a-f]{4,16}")
_PERMITS = records.WITH_BODIES.where(
    entries.c.outcome == Outcome.PERMIT.value,
    entries.c.sequence.in_(
        select(bodies.c.sequence)
        .where(bodies.c.fingerprint.between(bindparam("key"), bindparam("end")))
        .correlate(None)
        .union_all(select(respellings.c.sequence).where(respellings.c.case_key == bindparam("key")))
    ),
).order_by(entries.c.sequence)


class Ledger:
    """Made or migrated on opening. Threads share one; processes open their own."""

    def __init__(
        self, home: Path, database: "SecretStr | str | None" = None, purpose: Purpose = "write"
    ) -> None:
        """`database` is a PostgreSQL URL, by default `DEMUR_DATABASE`. Empty means SQLite, in `home`."""
        if database is None:
            database = os.environ.get("DEMUR_DATABASE", "")
        url = (database if isinstance(database, str) else database.get_secret_value()).strip()
        self._home = home
        self._database = _postgres(url) if url else Sqlite(home / FILE)
        self._in_postgres = bool(url)
        try:
            if purpose != "restore":
                self._open(purpose)
        except BaseException:
            self.close()
            raise

    def _open(self, purpose: Purpose) -> None:
        """Starting afresh would forget every spent approval, suspension and verdict."""
        mark = read_mark(self._home)  # Before the ledger, which a first start makes before its mark.
        if mark and mark.in_postgres and not self._in_postgres:
            raise LedgerError(f"the ledger of {self._home} is in PostgreSQL; set DEMUR_DATABASE")
        found = self._database.identity()
        remedy = (
            f"but {self._home} has had a ledger; put that back with `demur ledger restore`, or use a new home"
        )
        if found is None and mark:
            raise LedgerError(f"the ledger {self.place} is missing or empty, {remedy}")
        if found is None and purpose != "write":
            raise LedgerError(
                f"there is no ledger {self.place}; check DEMUR_HOME, DEMUR_DATABASE and --config"
            )
        if mark and found != mark.ledger and purpose != "verify":
            raise LedgerError(f"the ledger {self.place} is another one, {remedy}")
        if purpose != "back up":
            self._database.prepare()
        spent_at = mark.spent_at if mark and purpose == "write" else 0
        if spent_at and (_last(self._database, entries.c.sequence) or 0) < spent_at:
            raise LedgerError(
                f"the ledger {self.place} is an older copy, which has forgotten approvals that were spent; "
                "accept it with `demur ledger restore --in-place`"
            )
        if purpose != "verify" and (mark is None or mark.in_postgres != self._in_postgres):
            try:
                self._keep_mark(found or str(self._database.identity()), mark)
            except OSError as error:  # With PostgreSQL, a home may be read-only.
                _log.warning("cannot note in %s which ledger is its own: %s", self._home, error.strerror)

    def _keep_mark(self, identity: str, earlier: LedgerMark | None) -> None:
        """A move between databases keeps `spent_at`, or an older copy could be moved in unnoticed."""
        mark = earlier or LedgerMark(ledger=identity, in_postgres=self._in_postgres)
        write_mark(self._home, replace(mark, ledger=identity, in_postgres=self._in_postgres))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def place(self) -> str:
        """Where it is kept, as in "the ledger ...". Never the URL."""
        return self._database.place

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Take the write lock. Commits to disk on leaving, or rolls back on an error."""
        with self._database.writing() as connection:
            yield (transaction := Transaction(connection))
        if transaction.spent_at and (mark := read_mark(self._home)) and mark.spent_at < transaction.spent_at:
            with suppress(OSError):  # With PostgreSQL, a home may be read-only.
                write_mark(self._home, replace(mark, spent_at=transaction.spent_at))

    def reading(self) -> AbstractContextManager[Connection]:
        """One snapshot, for the service's own tables."""
        return self._database.reading()

    def get(self, name: str) -> Assessment:
        """The assessment with this id, else the latest of this case, else the one whose id starts so.

        Raises:
            ErasedError: Its evidence was erased. A case's id is erased with it, and is then unknown.
        """
        with self._database.reading() as connection:
            return records.read_assessment(_find(connection, name))

    def configuration_of(self, assessment_id: str) -> Configuration:
        with self._database.reading() as connection:
            digest, content = connection.execute(
                select(entries.c.configuration, configurations.c.content)
                .outerjoin(configurations, configurations.c.digest == entries.c.configuration)
                .where(entries.c.id == _find(connection, assessment_id).id)
            ).one()
        return records.read_configuration(digest, content)

    def assessments(self) -> Iterator[Assessment]:
        """Every assessment recorded before the first is read, and not erased, oldest first."""
        query = records.KEPT.order_by(entries.c.sequence).execution_options(yield_per=100)
        with self._database.reading() as connection, connection.execute(query) as rows:
            yield from map(records.read_assessment, rows)

    @contextmanager
    def permits(self) -> Iterator[Callable[[str], list[Assessment]]]:
        """A look-up in one snapshot: the permits of a case's id, however it is spelled, oldest first."""
        with self._database.reading() as connection:
            yield partial(_permits, connection)

    def erase(self, before: datetime) -> int:
        """Erase the evidence of assessments recorded before this time, and return how many."""
        before = min(before, datetime.now(UTC))
        with self._database.writing() as connection:
            firings.forget(connection, before)
        erased = erasure.erase(self._database, chain.stamp(before))
        empty_caches(self._home, before)
        forget_agent_sessions(self._home, before)
        return erased

    def count_erased(self) -> int:
        erased = (entries.c.sequence <= records.ERASED_THROUGH) & entries.c.kind.not_in(chain.BOOKKEEPING)
        with self._database.reading() as connection:
            return connection.execute(select(func.count()).select_from(entries).where(erased)).scalar_one()

    def compact(self) -> None:
        self._database.compact()

    def back_up(self, copy: Path) -> None:
        if not isinstance(self._database, Sqlite):
            raise ConfigurationError("this ledger is in PostgreSQL; back it up with pg_dump --format=custom")
        copy_ledger(self._database.path, copy)

    def restore(self, backup: Path | None) -> tuple[Verification, bool]:
        """Fill this ledger, which must be empty, from a SQLite one. It takes that one's identity.

        With no backup, accept it as other tools have restored it. Also returns whether entries may have
        been lost, in which case earlier single-use approvals are void.
        """
        mark = read_mark(self._home)
        # Moving the home's own ledger to PostgreSQL loses nothing.
        moving = backup and self._in_postgres and not (mark and mark.in_postgres)
        end = _last_hash(self._home / FILE) if moving else None

        def note(found: Verification) -> None:
            if found.hash == end:
                self._keep_mark(found.ledger, mark)
            else:
                now = datetime.now(UTC)
                write_mark(
                    self._home, LedgerMark(ledger=found.ledger, in_postgres=self._in_postgres, restored=now)
                )

        if backup:
            found = copies.restore(backup, self._database, self._home, note)
            return found, found.hash != end
        if self._database.identity() is None:
            raise LedgerError(f"there is no ledger {self.place}; give a backup to restore")
        self._database.prepare()
        with self._database.reading() as connection:
            found = verify(connection, None)
        if found.tampering:
            raise LedgerError(f"will not accept a ledger that was tampered with: {found.tampering}")
        note(found)
        return found, True

    def last_time(self) -> datetime | None:
        """When its last entry was recorded."""
        time = _last(self._database, entries.c.time)
        return datetime.fromisoformat(time) if time else None

    def verify(self, checkpoint: Checkpoint | None = None) -> Verification:
        """Find the first sign of tampering. Only a checkpoint shows a cut tail or a rewritten chain."""
        with self._database.reading() as connection:
            found = verify(connection, checkpoint)
        if found.intact and (mark := read_mark(self._home)) and mark.ledger != found.ledger:
            return replace(found, tampering=Tampering("it is not the ledger that this home has had"))
        return found


def _last(database: Database, column: Column[Any]) -> Any:
    """One value of the chain's last entry, or None if it has no entry."""
    with database.reading() as connection:
        return connection.scalar(select(column).order_by(entries.c.sequence.desc()).limit(1))


def _last_hash(path: Path) -> str | None:
    with suppress(LedgerError), closing(Sqlite(path)) as database:
        if start := database.identity():
            return str(_last(database, entries.c.hash) or start)
    return None


def _postgres(url: str) -> Database:
    if not url.startswith(("postgresql://", "postgres://")):
        raise ConfigurationError("setting database: expected a postgresql:// URL; leave it unset for SQLite")
    try:
        from demur.store.ledger.postgres import Postgres
    except ImportError as error:
        raise missing_extra("PostgreSQL", "postgres") from error
    return Postgres(url)


def _find(connection: Connection, name: str) -> Row[*tuple[Any, ...]]:
    prefix = name.strip().lower()
    by_id = []
    if _ID_PREFIX.fullmatch(prefix):
        by_id = list(connection.execute(records.ASSESSMENTS.where(_starts(entries.c.id, prefix)).limit(2)))
    # A case's id may be an outsider's choice, so it never shadows a whole assessment id.
    if by_id and by_id[0].id == prefix:
        return by_id[0]
    latest = select(func.max(bodies.c.sequence)).where(_starts(bodies.c.fingerprint, records.case_key(name)))
    if by_case := connection.execute(
        records.ASSESSMENTS.where(entries.c.sequence == connection.scalar(latest))
    ).first():
        return by_case
    if len(by_id) > 1:
        raise InputError(f"more than one assessment id starts with {name}; give more of it")
    if not by_id:
        raise InputError(f"the ledger has no assessment or case {name}")
    return by_id[0]


def _permits(connection: Connection, case_id: str) -> list[Assessment]:
    plain = id_key(case_id)
    key = records.case_key(plain)
    found = map(records.read_assessment, fetch(connection, _PERMITS, key=key, end=key + "g"))
    return [each for each in found if id_key(each.case_id) == plain]


def _starts(column: Column[str], hex_prefix: str) -> ColumnElement[bool]:
    """A range, since LIKE would not use the index."""
    return column.between(hex_prefix, hex_prefix + "g")
