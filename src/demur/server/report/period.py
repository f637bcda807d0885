"""The days that a report covers."""

from datetime import UTC, date, datetime, timedelta
from math import ceil
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from demur.core.errors import InputError
from demur.files.times import parse_moment, parse_when
from demur.store.ledger.report_schema import report_counts
from demur.store.ledger.schema import entries


class Period(NamedTuple):
    first: date
    last: date
    note: str = ""
    """Why these are not the days that were asked for, or why they are empty."""


def parse_start(text: str, day_first: bool | None = None) -> date | int:
    """A day, or how many days."""
    when = parse_when(text, UTC, day_first)
    return ceil(when / timedelta(1)) if isinstance(when, timedelta) else parse_day(text, day_first)


def parse_day(text: str, day_first: bool | None = None) -> date:
    return parse_moment(text, UTC, day_first).date()


def resolve(connection: Connection, since: date | int, until: date | None = None) -> Period:
    """So that an export of last week gives a report on last week, and not an empty one."""
    day, today = report_counts.c.day, _today()
    ends = [connection.scalar(select(end(day))) for end in (func.min, func.max)]
    earliest, latest = (date.fromisoformat(each) if each else None for each in ends)
    last, note = until or max(today, latest or today), ""
    if isinstance(since, int):
        if until is None and latest and latest < today - timedelta(1):
            last, note = latest, f"No alert is later than {spelt(latest)}, so the report ends there."
        first = last - timedelta(min(since, last.toordinal()) - 1)
    elif (first := since) > last:
        raise InputError(f"the report would start on {first}, after its end on {last}")
    if not (earliest and latest):
        return Period(first, last, "No alert has been decided yet.")
    if span := _span(connection, day.between(str(first), str(last))):
        return Period(*span, note)
    decided = select(entries.c.time).where(entries.c.sequence == report_counts.c.last).scalar_subquery()
    if span := _span(connection, func.substr(decided, 1, 10).between(str(first), str(last))):
        return Period(
            *span, "No alert happened on the days asked for. These are the days of those decided then."
        )
    return Period(first, last, f"The ledger's alerts run from {spelt(earliest)} to {spelt(latest)}.")


def spelt(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def _span(connection: Connection, chosen: ColumnElement[bool]) -> tuple[date, date] | None:
    day = report_counts.c.day
    first, last = (connection.scalar(select(end(day)).where(chosen)) for end in (func.min, func.max))
    return (date.fromisoformat(first), date.fromisoformat(last)) if first and last else None


def _today() -> date:
    return datetime.now(UTC).date()
