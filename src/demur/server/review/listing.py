"""Assessments with where their reviews stand, newest first."""

from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Select, func, select

from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.core.kind import Kind
from demur.server.review.search import Search
from demur.server.review.types import WAITING, Reason, Review
from demur.store.ledger import chain, records
from demur.store.ledger.schema import bodies, entries
from demur.store.ledger.service_schema import review_groups, reviews
from demur.store.ledger.stored import outlines_at


class Listed(NamedTuple):
    sequence: int
    id: str
    recorded: datetime
    kind: Kind
    outcome: Outcome
    findings: list[str]
    review: Review | None
    assessment: Assessment | None
    """Without its evidence. None if it was erased or altered."""


_LISTED = (
    select(
        *entries.c["sequence", "id", "kind", "outcome", "findings"],
        entries.c.time.label("recorded"),
        *reviews.c["reason", "state", "reviewer", "time", "comment"],
        func.coalesce(review_groups.c.entry, reviews.c.group_key).label("group"),
        reviews.c.approval.label("approval_id"),
    )
    .select_from(
        entries.outerjoin(reviews).outerjoin(review_groups, review_groups.c.key == reviews.c.group_key)
    )
    .where(entries.c.kind.not_in(chain.BOOKKEEPING))
)


def review_at(connection: Connection, sequence: int) -> Review | None:
    return _review(connection.execute(_LISTED.where(entries.c.sequence == sequence)).one())


def listed(
    connection: Connection,
    *,
    kind: Kind | None = None,
    outcome: Outcome | None = None,
    reason: Reason | None = None,
    state: str | None = None,
    case_id: str | None = None,
    search: Search | None = None,
    before: int | None = None,
    limit: int = 50,
) -> list[Listed]:
    query = _LISTED
    filters = entries.c.kind, entries.c.outcome, reviews.c.reason, reviews.c.state
    for column, value in zip(filters, (kind, outcome, reason, state), strict=True):
        query = query if value is None else query.where(column == str(value))
    if case_id is not None:
        key = records.case_key(case_id)
        of_case = select(bodies.c.sequence).where(bodies.c.fingerprint.between(key, key + "g"))
        query = query.where(entries.c.sequence.in_(of_case))
    narrowed = search.conditions() if search else []
    query = query.where(*narrowed)
    order = reviews.c.sequence if state or narrowed else entries.c.sequence  # Whichever index is narrower.
    if before is not None:
        query = query.where(order < before)
    return _with_assessments(connection, query.order_by(order.desc()).limit(limit))


def decided(connection: Connection, *, offset: int = 0, limit: int = 50) -> list[Listed]:
    """Those with a verdict, the latest verdict first."""
    query = _LISTED.where(reviews.c.time > "", reviews.c.reviewer.is_not(None), reviews.c.state != WAITING)
    query = query.order_by(reviews.c.time.desc(), reviews.c.sequence.desc())
    return _with_assessments(connection, query.offset(offset).limit(limit))


def _with_assessments(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[Listed]:
    rows = connection.execute(query).all()
    found = outlines_at(connection, [row.sequence for row in rows])
    return [
        Listed(
            row.sequence,
            row.id,
            datetime.fromisoformat(row.recorded),
            Kind(row.kind),
            Outcome(row.outcome),
            row.findings.split(),
            _review(row),
            found.get(row.sequence),
        )
        for row in rows
    ]


def _review(row: Row[*tuple[Any, ...]]) -> Review | None:
    return None if row.state is None else Review.model_validate(row, from_attributes=True)
