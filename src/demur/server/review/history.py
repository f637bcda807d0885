"""Every verdict that was given. They are only ever added; a case's latest is the one in force."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from demur.store.ledger.chain import stamp
from demur.store.ledger.notes import Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import verdicts


class PastVerdict(NamedTuple):
    note: int
    """Its place in the chain."""
    verdict: Verdict
    reviewer: str
    time: datetime
    comment: str | None
    approvals: tuple[str, ...] = ()
    """Those that were to release the case once it was given, whoever signed them."""
    needed: int = 0
    """How many people must approve, if it is such an approval."""


class VerdictCount(NamedTuple):
    """One verdict, and how many of the chosen cases it was given on."""

    said: PastVerdict
    cases: int
    example_id: str


def add(connection: Connection, sequences: Sequence[int], said: PastVerdict) -> None:
    stored = {"verdict": said.verdict.value, "time": stamp(said.time), "approvals": " ".join(said.approvals)}
    row = said._asdict() | stored
    connection.execute(verdicts.insert(), [row | {"sequence": each} for each in sequences])


def of(connection: Connection, sequence: int) -> list[PastVerdict]:
    return [each.said for each in where(connection, verdicts.c.sequence == sequence)]


def where(connection: Connection, *conditions: ColumnElement[bool]) -> list[VerdictCount]:
    """Oldest first."""
    notes = (
        select(verdicts.c.note, func.min(verdicts.c.sequence).label("first"), func.count().label("cases"))
        .where(*conditions)
        .group_by(verdicts.c.note)
        .subquery()
    )
    whole = verdicts.alias()
    query = (
        select(*whole.c[PastVerdict._fields], notes.c.cases, entries.c.id)
        .join_from(notes, whole, (whole.c.note == notes.c.note) & (whole.c.sequence == notes.c.first))
        .join(entries, entries.c.sequence == whole.c.sequence)
        .order_by(whole.c.note)
    )
    rows: Iterable[Any] = connection.execute(query)
    found = []
    for note, word, by, time, comment, ids, needed, cases, example_id in rows:
        when, approvals = datetime.fromisoformat(time), tuple(ids.split())
        said = PastVerdict(note, Verdict(word), by, when, comment, approvals, needed)
        found.append(VerdictCount(said, cases, example_id))
    return found


def tip(connection: Connection) -> int:
    """A page notes this, and has then shown no verdict with a later place in the chain."""
    return connection.scalar(select(func.max(entries.c.sequence))) or 0
