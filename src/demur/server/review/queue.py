"""The entries that wait for a person: incidents of alerts, audits, and held calls and changes."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator
from sqlalchemy import ColumnElement, Connection, Row, Select, func, select, tuple_

from demur.core.assessment import Assessment
from demur.core.errors import NotFoundError
from demur.core.kind import Kind
from demur.server.review.search import Search, Tidied
from demur.server.review.types import Reason
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import queue_entries, review_groups
from demur.store.ledger.stored import outlines_at

_EARLIEST, _LATEST = 0, int(datetime(9999, 12, 30, tzinfo=UTC).timestamp())


class Sort(StrEnum):
    WORST = "worst"
    NEWEST = "newest"
    OLDEST = "oldest"
    LARGEST = "largest"


_SORTED_BY = {Sort.WORST: "rank", Sort.NEWEST: "last", Sort.OLDEST: "first", Sort.LARGEST: "waiting"}


class View(Search):
    """Which entries, in what order. An entry is shown if any case that waits in it meets the search."""

    kind: Annotated[Kind | None, Tidied] = None
    reason: Annotated[Reason | None, Tidied] = None
    sort: Annotated[Sort, BeforeValidator(lambda value: value or Sort.WORST)] = Sort.WORST


class Position(NamedTuple):
    """A place in one order of the queue. Unlike a row's number, it holds while colleagues clear other rows."""

    value: float
    worst: int


class Entry(NamedTuple):
    key: str
    kind: Kind
    reason: Reason
    shadow: bool
    """Outside shadow mode its alerts would have been closed."""
    waiting: int
    matching: int
    """How many of those meet the search."""
    latest: int
    """Grows whenever a case joins. A verdict names this, so that it covers nothing that came later."""
    first: datetime
    last: datetime
    rules: int
    """Counted up to `MOST_RULES`."""
    position: Position
    worst_id: str
    worst: Assessment | None
    """Without its evidence. None if it can no longer be read."""


class Totals(NamedTuple):
    entries: int
    cases: int


def listed(connection: Connection, view: View, *, offset: int = 0, limit: int = 50) -> list[Entry]:
    return _read(connection, view, _in_order(_shown(view), view).offset(offset).limit(limit))


def totals(connection: Connection, view: View) -> Totals:
    shown = _shown(view).subquery()
    count, cases = connection.execute(select(func.count(), func.sum(shown.c.matching))).one()
    return Totals(count, int(cases or 0))


def beside(connection: Connection, view: View, place: Position | None, *, back: bool) -> Entry | None:
    """The entry after that place, or before it. With no place, the first."""
    query = _in_order(_shown(view), view, back=back)
    if place:
        own = tuple_(queue_entries.c[_SORTED_BY[view.sort]], queue_entries.c.worst)
        value = place.value if view.sort is Sort.WORST else int(place.value)
        rising = back != (view.sort is Sort.OLDEST)
        query = query.where(own > (value, place.worst) if rising else own < (value, place.worst))
    return next(iter(_read(connection, view, query.limit(1))), None)


def entry(connection: Connection, key: str, view: View | None = None) -> Entry:
    """Or the one that it has been merged into. Nothing in it need wait, or meet the search."""
    view = view or View()
    query = select(queue_entries, queue_entries.c.waiting.label("matching"))
    successor: str | None = key if key.isascii() and key.isalnum() else ""
    while row := connection.execute(query.where(queue_entries.c.key == successor)).first():
        if not (successor := row.merged_into):
            (found,) = _read(connection, view, query.where(queue_entries.c.key == row.key))
            if not view.terms:
                return found
            count = select(func.sum(review_groups.c.waiting)).where(*groups_of(row.key, view))
            return found._replace(matching=int(connection.scalar(count) or 0))
    raise NotFoundError("no case of that group is waiting")


def groups_of(key: str, search: Search) -> list[ColumnElement[bool]]:
    return [review_groups.c.entry == key, review_groups.c.waiting > 0, *search.conditions(among_few=True)]


def moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, _EARLIEST), _LATEST), UTC)


def _shown(view: View) -> Select[*tuple[Any, ...]]:
    if view.terms:
        matches = (
            select(review_groups.c.entry, func.sum(review_groups.c.waiting).label("matching"))
            .where(review_groups.c.waiting > 0, *view.conditions())
            .group_by(review_groups.c.entry)
            .subquery()
        )
        query = select(queue_entries, matches.c.matching).join(
            matches, matches.c.entry == queue_entries.c.key
        )
    else:
        query = select(queue_entries, queue_entries.c.waiting.label("matching")).filter_by(open=True)
    for column, value in (queue_entries.c.kind, view.kind), (queue_entries.c.reason, view.reason):
        query = query if value is None else query.where(column == value.value)
    return query


def _in_order(query: Select[*tuple[Any, ...]], view: View, *, back: bool = False) -> Select[*tuple[Any, ...]]:
    columns = queue_entries.c[_SORTED_BY[view.sort]], queue_entries.c.worst
    rising = back != (view.sort is Sort.OLDEST)
    return query.order_by(*(each.asc() if rising else each.desc() for each in columns))


def _read(connection: Connection, view: View, query: Select[*tuple[Any, ...]]) -> list[Entry]:
    rows = connection.execute(query).all()
    worst = [row.worst for row in rows]
    named = connection.execute(select(entries.c.sequence, entries.c.id).where(entries.c.sequence.in_(worst)))
    ids, found = {row.sequence: row.id for row in named}, outlines_at(connection, worst)
    return [_entry(row, view.sort, ids[row.worst], found.get(row.worst)) for row in rows]


def _entry(row: Row[*tuple[Any, ...]], sort: Sort, worst_id: str, worst: Assessment | None) -> Entry:
    return Entry(
        key=row.key,
        kind=Kind(row.kind),
        reason=Reason(row.reason),
        shadow=row.shadow,
        waiting=row.waiting,
        matching=int(row.matching),
        latest=row.latest,
        first=moment(row.first),
        last=moment(row.last),
        rules=len(row.rules.split()),
        position=Position(getattr(row, _SORTED_BY[sort]), row.worst),
        worst_id=worst_id,
        worst=worst,
    )
