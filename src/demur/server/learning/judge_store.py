"""The judges, kept in the ledger's database so that every machine sees the same ones."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Row, func, select

from demur.core.errors import ConflictError, LedgerError, NotFoundError
from demur.gate.promoted import CONFIGURED
from demur.judges.fitted import Fitted
from demur.server.learning.trial import Comparison, Miss
from demur.store.ledger.service_schema import judges

FORMAT = 1
SILENCE = timedelta(minutes=2)
"""A refit that gives no sign of life for this long has died."""


class State(StrEnum):
    FITTING = "fitting"
    FAILED = "failed"
    READY = "ready"
    DISCARDED = "discarded"


class Report(Struct, frozen=True, kw_only=True):
    against: str
    """The version of the judge that was in force; empty if there was none."""
    history: int
    verdicts: int
    """With `history`, how many past cases came from each."""
    taught_until: datetime
    """The time of the last verdict that it learned."""
    comparison: Comparison | None
    misses: list[Miss]
    concerns: list[str]
    """With any of these, promotion has to be forced."""
    notices: list[str]
    format: int = FORMAT


class Judge(Struct, frozen=True, kw_only=True):
    number: int
    state: State
    by: str
    time: datetime
    version: str
    """As assessments record it. Empty if nothing was fitted."""
    problem: str | None
    report: Report | None


class _Versioned(Struct):
    format: int


_JUDGES = select(*(column for column in judges.c if column is not judges.c.content))


def latest(connection: Connection, limit: int) -> list[Judge]:
    query = _JUDGES.where(judges.c.number != CONFIGURED).order_by(judges.c.number.desc()).limit(limit)
    return [_judge(row) for row in connection.execute(query)]


def get(connection: Connection, number: int) -> Judge:
    if row := connection.execute(_JUDGES.where(judges.c.number == number)).first():
        return _judge(row)
    raise NotFoundError(f"there is no judge {number}")


def version_of(connection: Connection, number: int) -> str:
    return connection.scalar(select(judges.c.version).where(judges.c.number == number)) or ""


def keep_configured(connection: Connection, configured: Fitted | None) -> None:
    if version_of(connection, CONFIGURED) != (configured.version if configured else ""):
        connection.execute(judges.delete().where(judges.c.number == CONFIGURED))
        if configured:
            _insert(connection, CONFIGURED, State.READY, "", configured.version, configured.encode())


def claim(connection: Connection, by: str) -> int:
    """The number for a refit. Call it under the write lock."""
    for newest in latest(connection, 1):
        if newest.state is State.FITTING:
            raise ConflictError(
                f"{newest.by} has already started a refit, which will be judge {newest.number}"
            )
    if dead := connection.scalar(select(judges.c.number).where(judges.c.state == State.FITTING.value)):
        fail(connection, dead, _DIED)
    number: int = (connection.scalar(select(func.max(judges.c.number))) or CONFIGURED) + 1
    _insert(connection, number, State.FITTING, by, "", None)
    return number


def beat(connection: Connection, number: int) -> None:
    _update_refit(connection, number, heartbeat=_now())


def fail(connection: Connection, number: int, problem: str) -> None:
    storable = problem.replace("\0", "").encode(errors="replace").decode()
    _update_refit(connection, number, state=State.FAILED.value, problem=storable)


def finish(connection: Connection, number: int, candidate: Fitted, report: Report) -> None:
    stored = {"content": candidate.encode(), "report": msgspec.json.encode(report)}
    if not _update_refit(connection, number, state=State.READY.value, version=candidate.version, **stored):
        raise ConflictError("this refit was given up for dead, and another has started")


def discard(connection: Connection, number: int) -> None:
    """Only counts and assessment ids are left."""
    report = get(connection, number).report
    bare = report and msgspec.json.encode(msgspec.structs.replace(report, notices=[]))
    row = judges.update().where(judges.c.number == number)
    connection.execute(row.values(state=State.DISCARDED.value, content=None, report=bare))


_DIED = "the refit stopped without a result"


def _insert(
    connection: Connection, number: int, state: State, by: str, version: str, content: bytes | None
) -> None:
    row = {"number": number, "state": state.value, "author": by, "version": version, "content": content}
    connection.execute(judges.insert().values(**row, time=_now(), heartbeat=_now()))


def _update_refit(connection: Connection, number: int, **values: object) -> bool:
    row = judges.update().where(judges.c.number == number, judges.c.state == State.FITTING.value)
    return bool(connection.execute(row.values(**values)).rowcount)


def _judge(row: Row[*tuple[Any, ...]]) -> Judge:
    died = row.state == State.FITTING and datetime.fromisoformat(row.heartbeat) < datetime.now(UTC) - SILENCE
    return Judge(
        number=row.number,
        state=State.FAILED if died else State(row.state),
        by=row.author,
        time=datetime.fromisoformat(row.time),
        version=row.version,
        problem=_DIED if died else row.problem,
        report=_report(row.report, row.number) if row.report else None,
    )


def _report(stored: bytes, number: int) -> Report:
    try:
        if msgspec.json.decode(stored, type=_Versioned).format > FORMAT:
            raise LedgerError(f"judge {number} is from a newer demur; upgrade demur to read it")
        return msgspec.json.decode(stored, type=Report)
    except msgspec.DecodeError as error:
        raise LedgerError(f"the report on judge {number} is damaged") from error


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
