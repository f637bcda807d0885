"""An incident in the order of its events, with what the gate closed on the same hosts and accounts around it."""

from collections import defaultdict
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, func, select

from demur.core.assessment import Assessment
from demur.core.case import Origin
from demur.core.decision import Outcome
from demur.server.review import recalls
from demur.server.review.arrivals import time_of
from demur.server.review.names import Name, names_in
from demur.server.review.queue import Entry, moment
from demur.store.ledger.service_schema import closures, review_groups
from demur.store.ledger.stored import each_assessment, outlines_at

MOST_LINES, MOST_CLOSED = 100, 500
_MOST_NAMES = 32


class Line(NamedTuple):
    """The alerts of one rule on one host."""

    first: datetime
    last: datetime
    state: Literal["waiting", "decided", "closed", "would_close"]
    alerts: int
    example: Assessment | None


class Timeline(NamedTuple):
    lines: list[Line]
    complete: bool
    names: dict[Name, Origin]
    """Of the incident's own alerts."""


def timeline(connection: Connection, entry: Entry, window: int) -> Timeline:
    groups = review_groups.c
    began, waiting = func.min(groups.first), func.sum(groups.waiting)
    worst = func.coalesce(func.max(groups.worst).filter(groups.waiting > 0), func.max(groups.worst))
    query = select(began, func.max(groups.last), waiting, func.sum(groups.size), worst)
    query = query.where(groups.entry == entry.key).group_by(groups.rule, groups.host)
    # If there are too many, a flood of one rule must not crowd out the worst.
    query = query.order_by(func.max(groups.urgency).desc(), began).limit(MOST_LINES + 1)
    rows = connection.execute(query).all()
    examples, names = {}, dict[Name, Origin]()
    for at, each in each_assessment(connection, [row[-1] for row in rows[:MOST_LINES]]):
        examples[at] = replace(each, inputs=replace(each.inputs, case=replace(each.inputs.case, evidence=())))
        for party, own in names_in(each.inputs.case):
            names |= {name: party.origin for name in own if names.get(name) is not Origin.SYSTEM}
    lines = [
        Line(
            moment(first), moment(last), "waiting" if left else "decided", int(left or size), examples.get(at)
        )
        for first, last, left, size, at in rows[:MOST_LINES]
    ]
    closed, complete = _closed_around(connection, entry, window, examples)
    in_order = sorted(lines + closed, key=lambda line: line[:2])
    return Timeline(in_order, complete and len(rows) <= MOST_LINES, names)


def _closed_around(
    connection: Connection, entry: Entry, window: int, examples: dict[int, Assessment]
) -> tuple[list[Line], bool]:
    if entry.shadow:
        return [], True
    names = list({name: None for each in examples.values() for name in recalls.names(each)})
    start, end = int(entry.first.timestamp()) - window, int(entry.last.timestamp()) + window
    query = select(closures.c.sequence).where(closures.c.minute.between(start // 60, end // 60))
    found: list[list[int]] = [
        list(connection.scalars(query.where(closures.c.name == prefix + name).limit(MOST_CLOSED + 1)))
        for name in names[:_MOST_NAMES]
        for prefix in ("", recalls.WOULD_CLOSE)
    ]
    # The quietest names first, so that a busy server leaves room for the others.
    sequences = list({at: None for own in sorted(found, key=len) for at in own if at not in examples})
    alike = defaultdict[tuple[object, ...], list[Assessment]](list)
    for each in outlines_at(connection, sequences[:MOST_CLOSED]).values():
        case = each.inputs.case
        alike[each.outcome, case.format, case.rule, case.targets].append(each)
    lines = []
    for (outcome, *_), members in alike.items():
        times = list(map(time_of, members))
        state: Literal["closed", "would_close"] = "closed" if outcome is Outcome.PERMIT else "would_close"
        lines.append(Line(moment(min(times)), moment(max(times)), state, len(members), members[0]))
    complete = len(sequences) <= MOST_CLOSED and len(names) <= _MOST_NAMES and len(lines) <= MOST_LINES
    return sorted(lines, key=lambda line: line.alerts)[:MOST_LINES], complete
