"""What waits in one entry, by rule and by variety.

Both go worst first, then rarest, since the odd one out is what a verdict on the whole entry would bury.
"""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, false, func, select

from demur.core.assessment import Assessment
from demur.server.review.queue import groups_of
from demur.server.review.search import Search
from demur.server.review.types import WAITING
from demur.store.ledger.service_schema import review_groups, reviews
from demur.store.ledger.stored import each_assessment

RULE = "rule:"
"""Starts the id of a part that is one rule's cases. Any other id is a pattern."""


class Part(NamedTuple):
    id: str
    waiting: int
    varieties: int
    """A variety is the cases that differ only in times, counters and ids."""
    example: Assessment | None
    """Of its worst and rarest variety."""


class Parts(NamedTuple):
    total: int
    shown: list[Part]


def rules(connection: Connection, key: str, search: Search, *, offset: int = 0, limit: int = 50) -> Parts:
    own, rule, waiting = groups_of(key, search), review_groups.c.rule, func.sum(review_groups.c.waiting)
    query = select(rule, waiting, func.count().over()).where(*own).group_by(rule)
    # Whole steps of urgency, or a judge's score would decide before rarity could.
    band = func.round(func.max(review_groups.c.urgency) - 0.5)
    rows = connection.execute(query.order_by(band.desc(), waiting, rule).offset(offset).limit(limit)).all()
    shown = []
    for name, size, _ in rows:
        found = _varieties(connection, [*own, rule == name], 0, 1)
        shown.append(Part(f"{RULE}{name or ''}", int(size), found.total, found.shown[0].example))
    return Parts(rows[0][2] if rows else 0, shown)


def has_several_rules(connection: Connection, key: str, search: Search) -> bool:
    found = select(review_groups.c.rule).where(*groups_of(key, search)).distinct()
    return len(connection.execute(found.limit(2)).all()) > 1


def count(connection: Connection, key: str, search: Search, within: str) -> int:
    waiting = select(func.sum(review_groups.c.waiting)).where(*groups_of(key, search), *of_rule(within))
    return int(connection.scalar(waiting) or 0)


def varieties(
    connection: Connection, key: str, search: Search, within: str = "", *, offset: int = 0, limit: int = 50
) -> Parts:
    """`within` is the id of one rule's part."""
    return _varieties(connection, [*groups_of(key, search), *of_rule(within)], offset, limit)


def of_rule(part: str) -> list[ColumnElement[bool]]:
    return [review_groups.c.rule == part.removeprefix(RULE)] if part.startswith(RULE) else []


def _varieties(connection: Connection, groups: list[ColumnElement[bool]], offset: int, limit: int) -> Parts:
    members = reviews.c.group_key.in_(select(review_groups.c.key).where(*groups))
    # By group first, which is the order of the index, so that a flood is never sorted.
    own = (
        select(
            reviews.c.pattern,
            func.count().label("waiting"),
            func.min(reviews.c.sequence).label("example"),
            func.max(reviews.c.urgency).label("urgency"),
        )
        .where(members, reviews.c.state == WAITING, reviews.c.spare == false())
        .group_by(*reviews.c["group_key", "state", "spare", "pattern"])
        .subquery()
    )
    counted = (
        select(
            own.c.pattern,
            func.sum(own.c.waiting).label("waiting"),
            func.min(own.c.example).label("example"),
            func.max(own.c.urgency).label("urgency"),
        )
        .group_by(own.c.pattern)
        .cte()
    )
    total = select(func.count()).select_from(counted).scalar_subquery().correlate(None)
    query = select(counted, total.label("total"))
    query = query.order_by(counted.c.urgency.desc(), counted.c.waiting, counted.c.example)
    rows = connection.execute(query.offset(offset).limit(limit)).all()
    found = dict(each_assessment(connection, [row.example for row in rows]))
    shown = [Part(row.pattern, int(row.waiting), 1, found.get(row.example)) for row in rows]
    return Parts(rows[0].total if rows else 0, shown)
