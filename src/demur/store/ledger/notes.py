"""What people and the service decide, kept in the chain beside what the gate decides."""

from collections.abc import Iterator
from datetime import UTC, datetime
from enum import StrEnum
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, func, select

from demur.core.errors import LedgerError
from demur.store.ledger import chain
from demur.store.ledger.schema import activity, entries
from demur.store.ledger.transaction import Transaction

FORMAT = 1
# The entry has the real time. Notes all share this one, so that no machine's clock can reorder them.
_TIMELESS = datetime(9999, 1, 1, tzinfo=UTC)

T = TypeVar("T")


class _Note(Struct):
    format: int
    content: msgspec.Raw


class Notes(Generic[T]):
    """One series of notes. They are never erased, so they must hold no evidence."""

    def __init__(self, name: str, form: type[T]) -> None:
        self._subject, self._form = f"note:{name}", form
        self._own = own = activity.c.subject == self._subject, activity.c.time == chain.stamp(_TIMELESS)
        self.latest = func.coalesce(select(func.max(activity.c.sequence)).where(*own).scalar_subquery(), 0)
        """Selects the chain's entry for the last of these notes."""

    def add(self, transaction: Transaction, content: T) -> int:
        """Returns its place in the chain."""
        note = _Note(FORMAT, msgspec.Raw(msgspec.json.encode(content)))
        return transaction.note_activity(_TIMELESS, {self._subject: msgspec.json.encode(note)})

    def last(self, connection: Connection) -> T | None:
        (stored,) = Transaction(connection).activity([(self._subject, None)])
        return None if stored is None else self._read(stored)

    def all(self, connection: Connection) -> Iterator[T]:
        """Oldest first."""
        query = select(activity.c.content).where(*self._own).order_by(activity.c.sequence)
        return map(self._read, connection.scalars(query))

    def at(self, connection: Connection, sequence: int) -> tuple[datetime, T]:
        """The note at that entry of the chain, with when it was made."""
        query = select(entries.c.time, activity.c.content).join_from(activity, entries)
        time, note = connection.execute(query.where(*self._own, activity.c.sequence == sequence)).one()
        return datetime.fromisoformat(time), self._read(note)

    def timed(self, connection: Connection, after: int = 0) -> list[tuple[datetime, T]]:
        """Those past that entry of the chain, oldest first, each with when it was made."""
        query = (
            select(entries.c.time, activity.c.content)
            .join_from(activity, entries)
            .where(*self._own, activity.c.sequence > after)
            .order_by(activity.c.sequence)
        )
        return [(datetime.fromisoformat(time), self._read(note)) for time, note in connection.execute(query)]

    def _read(self, stored: bytes) -> T:
        try:
            note = msgspec.json.decode(stored, type=_Note)
            if note.format > FORMAT:
                raise LedgerError("the ledger has a note from a newer demur; upgrade demur to read it")
            return msgspec.json.decode(note.content, type=self._form)
        except (msgspec.DecodeError, TypeError) as error:
            raise LedgerError("a note in the ledger is damaged; run `demur ledger verify`") from error


class Verdict(StrEnum):
    BENIGN = "benign"
    MALICIOUS = "malicious"
    APPROVED = "approved"
    """Sanctioned, like a penetration test, so never learned as benign. It releases a held action or change."""
    DISMISSED = "dismissed"
    """Leaves the queue, and teaches nothing."""


class Recorded(Struct, frozen=True, omit_defaults=True):
    """The comment is left out, since it may quote evidence."""

    verdict: Verdict
    reviewer: str
    sequences: list[int]
    approval: str | None
    undoes: int = 0
    """The note that this takes back. `verdict` is then the one in force again, or `dismissed` if none is."""
    restores: int = 0
    """With `undoes`, the note that is in force again."""


RECORDED = Notes("verdicts", Recorded)
