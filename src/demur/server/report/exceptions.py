"""The exception that would silence a rule's routine at its source, and what else it would hide."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection, case, func, select

from demur.server.report.dialects import Scope, dialect_of
from demur.store.ledger.report_schema import report_scopes

MOST_SCOPES = 3
HELD_TOLERATED = 0.01
"""Of what it closed. An exception that would have hidden more held alerts than this is refused."""
_NEARLY_AS_GOOD = 0.8
_CANDIDATES = 300


class Reach(NamedTuple):
    """What one scope matched: `alerts` in the report's period, and the rest in all the evidence kept."""

    scope: Scope
    alerts: int
    closed: int
    held: int
    malicious: int

    @property
    def is_safe(self) -> bool:
        return not self.malicious and self.held <= HELD_TOLERATED * self.closed


class Proposal(NamedTuple):
    offered: list[Reach]
    refused: Reach | None = None
    """The busiest scope, if it would have hidden too much."""
    text: str = ""
    """Empty if the product's syntax is unknown, or cannot say it."""
    where: str = ""

    @property
    def silenced(self) -> int:
        return sum(each.alerts for each in self.offered)

    @property
    def held(self) -> int:
        return sum(each.held for each in self.offered)


def propose(connection: Connection, key: str, format: str, rule: str, first: str, last: str) -> Proposal:
    dialect, own = dialect_of(format, rule), report_scopes.c
    in_period = own.day.between(first, last)
    busiest = select(own.scope).where(own.rule == key, own.closed > 0, in_period).order_by(own.closed.desc())
    query = select(
        func.max(own.shape),
        func.max(own.names),
        func.sum(case((in_period, own.alerts), else_=0)),
        *(func.sum(column) for column in own["closed", "held", "malicious"]),
    ).where(own.rule == key, own.scope.in_(set(connection.scalars(busiest.limit(_CANDIDATES)))))
    by_shape = defaultdict[int, list[Reach]](list)
    for shape, names, *counts in connection.execute(query.group_by(own.scope).order_by(own.scope)):
        if names:
            scope = dict(zip(dialect.shapes[shape], json.loads(names), strict=True))
            by_shape[shape].append(Reach(scope, *map(int, counts)))
    if not by_shape or not rule:
        return Proposal([])

    # The scopes of one shape never overlap, so their counts can be added.
    options = []
    for _, reaches in sorted(by_shape.items()):
        reaches.sort(key=lambda each: -each.alerts)
        refused = None if reaches[0].is_safe else reaches[0]
        options.append(Proposal([each for each in reaches if each.is_safe][:MOST_SCOPES], refused))
    most = max(each.silenced for each in options)
    best = next(each for each in options if each.silenced >= _NEARLY_AS_GOOD * most)
    if best.offered and dialect.write:
        with suppress(ValueError):
            text = dialect.write(rule, [each.scope for each in best.offered])
            return best._replace(text=text, where=dialect.where)
    return best
