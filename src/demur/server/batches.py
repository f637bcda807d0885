"""Files of cases, stored before they are acknowledged and decided afterwards.

An item is marked in the transaction that records its decision. So any process may work on any part of a batch,
or die doing so, and each case is still decided once.

An alert's hold or burst bears on the next, so alerts are decided in their batch's order. A part that is ready early
is set aside with the models' answers, and whoever decides the part before it goes on to that one.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Select, bindparam, func, select

from demur.core.case import Case
from demur.core.errors import InputError, LedgerError, NotFoundError, TooLargeError
from demur.core.kind import Kind
from demur.files.reading.documents import Notice, Skipped, Unreadable
from demur.gate.pipeline import Decide, Pipeline
from demur.server.idempotency import Attempt
from demur.server.workers.early_answers import Answer, EarlyAnswers
from demur.store.ledger import Ledger, Transaction
from demur.store.ledger.service_schema import batch_items, batches

FORMAT = 1
MAX_ITEMS = 200_000
MAX_STORED_BYTES = 1 << 30

_ROWS_AT_ONCE = 500
_BYTES_AT_ONCE = 16 << 20
_ABANDONED_AFTER = timedelta(hours=6)

Found = Iterable[Case | Skipped | Unreadable | Notice]
"""What a reader makes of a file."""


class State(StrEnum):
    RECEIVING = "receiving"
    RUNNING = "running"
    DONE = "done"


class Batch(NamedTuple):
    id: str
    owner: str
    kind: Kind
    state: State
    time: datetime
    size: int
    unreadable: int
    decided: int
    notices: list[str]

    @property
    def undecided(self) -> int:
        return self.size - self.unreadable - self.decided


class BatchItem(NamedTuple):
    position: int
    assessment_id: str | None
    problem: str | None


class _Stored(Struct, omit_defaults=True):
    format: int
    case: Case
    set_aside: bool = False
    answer: Answer | None = None


def submit(ledger: Ledger, found: Found, kind: Kind, owner: str, attempt: Attempt | None = None) -> Batch:
    """Stored in parts, so that decisions go on meanwhile. No part counts until the last has committed."""
    with ledger.reading() as connection:
        if attempt and (earlier := attempt.earlier_result(connection)):
            return get(connection, earlier)
    with ledger.transaction() as transaction:
        name = begin(transaction.connection, owner, kind.value)
    counts, notices = {"size": 0, "unreadable": 0}, list[str]()
    try:
        for rows in _parts(name, found, notices):
            counts["size"] += len(rows)
            counts["unreadable"] += sum(row["content"] is None for row in rows)
            with ledger.transaction() as transaction:
                transaction.connection.execute(batch_items.insert(), rows)
        if counts["size"] == counts["unreadable"]:
            with ledger.reading() as connection:
                first = [each.problem for each in items(connection, name, 0, 1)]
            raise InputError(f"no case could be read: {[*first, *notices, 'the body holds no records'][0]}")
        with ledger.transaction() as transaction:
            if attempt and (earlier := attempt.earlier_result(transaction.connection)):
                delete(transaction.connection, name)
                return get(transaction.connection, earlier)
            accepted = counts | {"state": State.RUNNING.value, "notices": msgspec.json.encode(notices[:20])}
            transaction.connection.execute(batches.update().where(batches.c.id == name).values(accepted))
            if attempt:
                attempt.remember(transaction.connection, name)
            return get(transaction.connection, name)
    except Exception:
        with suppress(LedgerError), ledger.transaction() as transaction:  # Else it is left to `forget`.
            state = transaction.connection.scalar(select(batches.c.state).where(batches.c.id == name))
            if state == State.RECEIVING:  # A commit that was reported to fail may yet have accepted it.
                delete(transaction.connection, name)
        raise


def begin(connection: Connection, owner: str, kind: str, notices: bytes = b"[]") -> str:
    """Returns the id of an empty batch, which nobody sees until it is accepted."""
    name, now = secrets.token_hex(12), datetime.now(UTC).isoformat()
    row = {"id": name, "owner": owner, "kind": kind, "time": now, "state": State.RECEIVING.value}
    connection.execute(batches.insert().values(**row, size=0, unreadable=0, decided=0, notices=notices))
    return name


def work(in_force: Callable[[], Pipeline], name: str, start: int, stop: int) -> int:
    """Decide what is undecided from position `start` up to `stop`, and then the parts that waited for that.

    Each part is decided by the pipeline then in force. Returns how many cases were decided, which is none if
    it is not yet their turn.
    """
    total = 0
    while (decided := _work_on(pipeline := in_force(), name, start, stop)) is not None:
        total += decided
        with pipeline.ledger.reading() as connection:
            following = _undecided(name, stop).add_columns(batch_items.c.content).limit(1)
            row = connection.execute(following).first()
        if row is None or not _read(row.content).set_aside:
            break
        start, stop = row.position, row.position + pipeline.batch_size
    return total


def _work_on(pipeline: Pipeline, name: str, start: int, stop: int) -> int | None:
    """How many cases were decided, or None if the last were set aside."""
    with pipeline.ledger.reading() as connection:
        query = _undecided(name, start, stop).add_columns(func.length(batch_items.c.content))
        sizes = connection.execute(query).all()
    counts: list[int | None] = [0]
    in_hand = 0
    for position, size in sizes:
        in_hand += size
        if in_hand > _BYTES_AT_ONCE or position == sizes[-1].position:
            counts.append(_decide(pipeline, name, start, position + 1))
            start, in_hand = position + 1, 0
    return None if counts[-1] is None else sum(filter(None, counts))


def _undecided(name: str, start: int, stop: int | None = None) -> Select[int]:
    """Their positions, in order."""
    position = batch_items.c.position
    within = position >= start if stop is None else position.between(start, stop - 1)
    query = select(position).where(batch_items.c.batch == name, within, batch_items.c.content.is_not(None))
    return query.order_by(position)


def _decide(pipeline: Pipeline, name: str, start: int, stop: int) -> int | None:
    """How many cases were decided, or None if they were set aside."""
    undecided = _undecided(name, start, stop)
    with pipeline.ledger.reading() as connection:
        rows = connection.execute(undecided.add_columns(batch_items.c.content))
        stored = {at: _read(content) for at, content in rows}
    if not stored:
        return 0
    places, answers = {at: place for place, at in enumerate(stored)}, None
    if pipeline.models:
        known = dict(each.answer for each in stored.values() if each.answer)
        answers = EarlyAnswers(pipeline.models, pipeline.configuration, known)
        pipeline = pipeline.with_parts(models=answers)
    change = batch_items.update().where(
        batch_items.c.batch == name, batch_items.c.position == bindparam("at")
    )

    def set_aside(at: int) -> dict[str, Any]:
        answer = answers.at(places[at]) if answers else None
        item = _Stored(FORMAT, stored[at].case, set_aside=True, answer=answer)
        return {"at": at, "item": msgspec.json.encode(item)}

    def record(transaction: Transaction, decide: Decide) -> int | None:
        connection = transaction.connection
        if not (still := connection.scalars(undecided).all()):
            return 0
        batch = get(connection, name)
        # They are decided in order, so none before position `decided` need be looked at.
        if (
            batch.kind.is_event
            and connection.execute(_undecided(name, batch.decided, start).limit(1)).first()
        ):
            connection.execute(change.values(content=bindparam("item")), list(map(set_aside, still)))
            return None
        assessments = decide([places[at] for at in still])
        connection.execute(
            change.values(content=None, assessment=bindparam("id")),
            [{"at": at, "id": each.id} for at, each in zip(still, assessments, strict=True)],
        )
        state = State.DONE if len(still) == batch.undecided else State.RUNNING
        progress = {"decided": batch.decided + len(still), "state": state.value}
        connection.execute(batches.update().where(batches.c.id == name).values(progress))
        return len(still)

    return pipeline.assess_within([each.case for each in stored.values()], record)


def first_undecided(connection: Connection, name: str, start: int = 0) -> int:
    """Its position, or 0 if none is left from `start` on."""
    return connection.scalar(_undecided(name, start).limit(1)) or 0


def get(connection: Connection, name: str) -> Batch:
    accepted = select(batches).where(batches.c.id == name, batches.c.state != State.RECEIVING.value)
    if not name.isalnum() or (row := connection.execute(accepted).first()) is None:
        raise NotFoundError("no batch has that id")
    return _batch(*row)


def running(connection: Connection) -> list[Batch]:
    """Oldest first."""
    query = select(batches).where(batches.c.state == State.RUNNING.value).order_by(batches.c.time)
    return [_batch(*row) for row in connection.execute(query)]


def backlog(connection: Connection) -> int:
    """How many acknowledged cases are undecided."""
    return sum(each.undecided for each in running(connection))


def items(connection: Connection, name: str, start: int, limit: int) -> list[BatchItem]:
    query = select(*batch_items.c["position", "assessment", "problem"]).where(
        batch_items.c.batch == name, batch_items.c.position >= start
    )
    rows = connection.execute(query.order_by(batch_items.c.position).limit(limit))
    return [
        BatchItem(at, assessment, problem and bytes(problem).decode()) for at, assessment, problem in rows
    ]


def forget(ledger: Ledger, done_before: datetime) -> None:
    """Drop finished batches, whose assessments stay in the chain, and uploads that were cut short."""
    for state, cutoff in (State.DONE, done_before), (State.RECEIVING, datetime.now(UTC) - _ABANDONED_AFTER):
        old = select(batches.c.id).where(batches.c.state == state.value, batches.c.time < cutoff.isoformat())
        with ledger.reading() as connection:
            names = connection.scalars(old).all()
        for name in names:
            with ledger.transaction() as transaction:
                delete(transaction.connection, name)


def _parts(name: str, found: Found, notices: list[str]) -> Iterator[list[dict[str, Any]]]:
    rows: list[dict[str, Any]] = []
    position = stored = flushed = skipped = 0
    for each in found:
        if isinstance(each, Notice):
            notices.append(each.remark)
        elif isinstance(each, Skipped):
            skipped += 1
        else:
            row: dict[str, Any] = {"batch": name, "position": position, "content": None, "problem": None}
            if isinstance(each, Case):
                row["content"] = msgspec.json.encode(_Stored(FORMAT, each))
            else:
                place = f"line {each.line}: " if each.line else ""
                row["problem"] = (place + each.problem).encode(errors="replace")
            rows.append(row)
            position, stored = position + 1, stored + len(row["content"] or row["problem"])
        if position > MAX_ITEMS or stored > MAX_STORED_BYTES:
            raise TooLargeError(
                f"a batch may hold {MAX_ITEMS:,} records and 1 GiB of evidence; split the file"
            )
        if len(rows) >= _ROWS_AT_ONCE or stored - flushed > _BYTES_AT_ONCE:
            yield rows
            rows, flushed = [], stored
    if skipped:
        notices.insert(0, f"skipped {skipped:,} records that are not alerts")
    if rows:
        yield rows


def _read(content: bytes) -> _Stored:
    try:
        stored = msgspec.json.decode(content, type=_Stored)
    except msgspec.DecodeError as error:
        raise LedgerError("a batch's case is damaged, or was stored by a newer demur") from error
    if stored.format > FORMAT:
        raise LedgerError("a batch's case was stored by a newer demur; upgrade this one")
    return stored


def _batch(name: str, owner: str, kind: str, state: str, time: str, *rest: Any) -> Batch:
    size, unreadable, decided, notices = rest
    when, remarks = datetime.fromisoformat(time), msgspec.json.decode(notices)
    return Batch(name, owner, Kind(kind), State(state), when, size, unreadable, decided, remarks)


def delete(connection: Connection, name: str) -> None:
    connection.execute(batch_items.delete().where(batch_items.c.batch == name))
    connection.execute(batches.delete().where(batches.c.id == name))
