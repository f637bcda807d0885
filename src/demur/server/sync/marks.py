"""How far each listing of a SIEM has been read, and how the last round went."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, select

from demur.core.errors import LedgerError
from demur.files.records import decode_unless_newer
from demur.siem.interface import Alert
from demur.store.ledger import Ledger
from demur.store.ledger.driver import insert
from demur.store.ledger.sync_schema import sync_marks

FORMAT = 1
OVERLAP = timedelta(minutes=10)
"""An alert can appear after later ones, so each pass starts this far behind the latest that was seen."""
SWEEP, SWEEP_EVERY = timedelta(days=1), timedelta(hours=1)
"""And now and then, much further behind."""

T = TypeVar("T")


class Cursor(Struct, frozen=True, kw_only=True):
    start: datetime
    """Nothing earlier is ever read."""
    latest: datetime
    swept: datetime
    resume: datetime | None = None
    """Where a pass was cut off. To start it again each time could keep it from ever ending."""
    closing: bool = False
    """Whether demur was closing alerts when it last read."""
    learned: datetime | None = None
    """The history has the verdicts from before this."""
    format: int = FORMAT

    @classmethod
    def at(cls, start: datetime) -> "Cursor":
        return cls(start=start, latest=start, swept=datetime.now(UTC), resume=start)


class Health(Struct, frozen=True, kw_only=True):
    succeeded: datetime | None = None
    problem: str = ""
    format: int = FORMAT


def siem_key(spec: str) -> str:
    """Names one SIEM without its address."""
    product = spec.partition(":")[0].strip().lower()
    return f"{product}-{sha256(spec.strip().lower().rstrip('/').encode()).hexdigest()[:8]}"


def synced_siems(connection: Connection) -> set[str]:
    """The keys of those whose alerts have been read."""
    return set(connection.scalars(select(sync_marks.c.siem).filter_by(name="open")))


class Mark(Generic[T]):
    def __init__(self, ledger: Ledger, siem: str, name: str, form: type[T]) -> None:
        self._ledger, self._key, self._form = ledger, {"siem": siem, "name": name}, form

    def get(self) -> T | None:
        with self._ledger.reading() as connection:
            row = connection.execute(sync_marks.select().filter_by(**self._key)).first()
        if row is None:
            return None
        return decode_unless_newer(
            row.content, self._form, FORMAT, "the place reached in the SIEM", LedgerError
        )

    def set(self, value: T) -> None:
        with self._ledger.transaction() as transaction:
            row = (*self._key.values(), msgspec.json.encode(value))
            insert(transaction.connection, sync_marks, [row], "content = excluded.content")


def never_reread(connection: Connection, before: datetime) -> None:
    """Or an overlap would bring back evidence that has been erased."""
    for row in connection.execute(sync_marks.select().where(sync_marks.c.name.in_(["open", "closed"]))).all():
        cursor = msgspec.json.decode(row.content, type=Cursor)
        read_to = cursor.resume or cursor.latest + timedelta(milliseconds=1)
        moved = msgspec.json.encode(replace(cursor, start=max(cursor.start, min(before, read_to))))
        connection.execute(sync_marks.update().filter_by(siem=row.siem, name=row.name).values(content=moved))


def pages(
    mark: Mark[Cursor], cursor: Cursor, listing: Callable[[datetime], Iterator[Sequence[Alert]]]
) -> Iterator[Sequence[Alert]]:
    """One pass. The cursor moves past a page only when the next is asked for, so a crash can only repeat one."""
    now = datetime.now(UTC)
    since = cursor.resume
    if since is None:
        sweeps = abs(now - cursor.swept) >= SWEEP_EVERY
        since = max(cursor.start, cursor.latest - (SWEEP if sweeps else OVERLAP))
        cursor = replace(cursor, swept=now) if sweeps else cursor
    for page in filter(None, listing(since)):
        yield page
        # One alert from a clock that runs ahead must not carry the cursor past all the others.
        reached = max((each.changed for each in page if each.changed <= now), default=since)
        mark.set(cursor := replace(cursor, latest=max(cursor.latest, reached), resume=reached))
        since = reached
    mark.set(replace(cursor, resume=None))
