"""The cases that wait for a person: worst first, with repeats grouped."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, Row, bindparam, func, select

from demur import kinds
from demur.core.assessment import Assessment
from demur.core.errors import NotFoundError
from demur.core.kind import Kind
from demur.core.output import urgency
from demur.judges.pattern import pattern
from demur.server.review import tallies
from demur.server.review.types import WAITING, Reason
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import review_groups, reviews
from demur.store.ledger.stored import each_assessment, outlines_at


class Group(NamedTuple):
    key: str
    kind: Kind
    reason: Reason
    waiting: int
    latest: int
    """Its newest member's sequence. A verdict names this, so that it covers nothing that came later."""
    worst_id: str
    worst: Assessment | None
    """None if it can no longer be read. In a list of groups it has no evidence."""


class Variety(NamedTuple):
    """Members of a group that differ only in times, counters and ids."""

    pattern: str
    waiting: int
    example: Assessment | None


def review_row(
    sequence: int, assessment: Assessment, reason: Reason, audit_rate: float | None = None
) -> dict[str, Any]:
    """A row of `reviews`, with the kind that its group needs."""
    case = assessment.inputs.case
    alike: tuple[object, object]
    if case.kind.is_event:
        parties = [[party.names for party in side] for side in (case.actors, case.targets)]
        alike = (case.source, case.rule, parties), assessment.findings
    elif reason is Reason.HELD:  # Whatever one approval would release is one item, whatever was found in it.
        alike = (kinds.of(case.kind).scope(case), assessment.inputs.shadow)
    else:
        alike = case.digest, assessment.findings
    key = sha256(msgspec.json.encode((reason, case.kind, *alike))).hexdigest()[:24]
    return {
        "sequence": sequence,
        "kind": case.kind.value,
        "reason": reason.value,
        "audit_rate": audit_rate,
        "group_key": key,
        "pattern": pattern(case),
        "urgency": urgency(assessment),
        "state": WAITING,
    }


def enqueue(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Each row is a `review_row`."""
    if not rows:
        return
    connection.execute(reviews.insert(), rows)
    tallies.count_queued(connection, [row["sequence"] for row in rows])
    admit(connection, rows)


def admit(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Take account of reviews that have begun to wait, or wait again."""
    if not rows:
        return
    known = select(review_groups).where(review_groups.c.key.in_({row["group_key"] for row in rows}))
    changed = {each["key"]: dict(each) for each in connection.execute(known).mappings()}
    for row in rows:
        key, sequence = row["group_key"], row["sequence"]
        group = changed.setdefault(
            key, {"key": key, "kind": row["kind"], "reason": row["reason"], "waiting": 0, "urgency": -1}
        )
        group |= {"waiting": group["waiting"] + 1, "latest": max(sequence, group.get("latest", 0))}
        if row["urgency"] > group["urgency"]:
            group |= {"urgency": row["urgency"], "worst": sequence}
    connection.execute(review_groups.delete().where(review_groups.c.key.in_(changed)))
    connection.execute(review_groups.insert(), list(changed.values()))
    tallies.add(connection, Counter((_today(), row["kind"], tallies.QUEUED) for row in rows))


def release(connection: Connection, counts: Mapping[str, int]) -> None:
    """Take account of reviews that no longer wait: so many from each group."""
    for key, count in counts.items():
        group = connection.execute(select(review_groups).where(review_groups.c.key == key)).one()
        tallies.add(connection, {(_today(), group.kind, tallies.SETTLED): count})
        if worst := connection.execute(_WORST, {"key": key}).first():
            left = {"waiting": group.waiting - count, "worst": worst.sequence, "urgency": worst.urgency}
            connection.execute(review_groups.update().where(review_groups.c.key == key).values(left))
        else:
            connection.execute(review_groups.delete().where(review_groups.c.key == key))


def groups(
    connection: Connection,
    *,
    kind: Kind | None = None,
    reason: Reason | None = None,
    offset: int = 0,
    limit: int = 50,
) -> list[Group]:
    query = _GROUPS.order_by(review_groups.c.urgency.desc(), review_groups.c.worst.desc())
    for column, value in (review_groups.c.kind, kind), (review_groups.c.reason, reason):
        query = query if value is None else query.where(column == value.value)
    rows = connection.execute(query.offset(offset).limit(limit)).all()
    found = outlines_at(connection, [row.worst for row in rows])
    return [_group(row, found) for row in rows]


def group(connection: Connection, key: str) -> Group:
    if key.isalnum() and (row := connection.execute(_GROUPS.where(review_groups.c.key == key)).first()):
        return _group(row, dict(each_assessment(connection, [row.worst])))
    raise NotFoundError("no case of that group is waiting")


def varieties(connection: Connection, key: str, *, offset: int = 0, limit: int = 50) -> list[Variety]:
    """Worst first, then rarest, since the odd one out is what a verdict on the whole group would bury."""
    example = func.min(reviews.c.sequence)
    query = (
        select(reviews.c.pattern, func.count(), example)
        .where(reviews.c.group_key == key, reviews.c.state == WAITING)
        .group_by(reviews.c.pattern)
        .order_by(func.max(reviews.c.urgency).desc(), func.count(), example)
    )
    rows = connection.execute(query.offset(offset).limit(limit)).all()
    found = dict(each_assessment(connection, [sequence for _, _, sequence in rows]))
    return [Variety(name, count, found.get(sequence)) for name, count, sequence in rows]


_GROUPS = select(review_groups, entries.c.id).join(entries, entries.c.sequence == review_groups.c.worst)
_WORST = (
    select(reviews.c.sequence, reviews.c.urgency)
    .where(reviews.c.group_key == bindparam("key"), reviews.c.state == WAITING)
    .order_by(reviews.c.urgency.desc())
    .limit(1)
)


def _group(row: Row[*tuple[Any, ...]], found: Mapping[int, Assessment]) -> Group:
    worst = found.get(row.worst)
    return Group(row.key, Kind(row.kind), Reason(row.reason), row.waiting, row.latest, row.id, worst)


def _today() -> str:
    return datetime.now(UTC).date().isoformat()
