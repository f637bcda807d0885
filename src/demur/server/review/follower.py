"""Reads the chain as it grows, and fills the queue from it.

Whatever recorded a decision (the service, a worker, the command line), it is followed exactly once, because
the place reached commits with all that follows from it. No decision waits for any of this.
"""

from collections import Counter

from sqlalchemy import Connection, bindparam, select

from demur.core.decision import Outcome
from demur.server.report.follower import Passenger
from demur.server.review import admission, outbox, recalls, tallies
from demur.server.review.arrivals import Arrivals
from demur.server.review.audits import DRAWS, Draw, chance
from demur.server.review.types import Event, EventType, Reason
from demur.store.ledger import Ledger, chain, places
from demur.store.ledger.driver import fetch
from demur.store.ledger.schema import entries
from demur.store.ledger.stored import each_assessment, tip

STRIDE = 500
LONG_STRIDES = 8
"""Far behind, so many are taken as one. Each commit writes whole pages of every index, however few rows changed."""

_NAME = "queue"
_EVENTS: dict[str, EventType] = {
    Outcome.PERMIT: EventType.PERMITTED,
    Outcome.REVIEW: EventType.HELD,
    Outcome.DENY: EventType.DENIED,
}
_DECISIONS = select(*entries.c[chain.Header._fields]).where(
    *(entries.c.kind != kind for kind in chain.BOOKKEEPING)
)
_HEADERS = (
    _DECISIONS.where(entries.c.sequence > bindparam("start"))
    .order_by(entries.c.sequence)
    .limit(bindparam("most"))
)
_LAST_DECISION = _DECISIONS.with_only_columns(entries.c.sequence).order_by(entries.c.sequence.desc()).limit(1)


def reached(connection: Connection) -> int:
    return places.reached(connection, _NAME)


def lag(connection: Connection) -> int:
    """How many entries lie between the queue's place and the last decision."""
    return max(0, (connection.scalar(_LAST_DECISION) or 0) - reached(connection))


def follow(ledger: Ledger, audit_rate: float | None, window: int) -> bool:
    """Take one stride, and say whether there may be more. `window` is that of an incident, in seconds."""
    with ledger.reading() as connection:
        start = reached(connection)
        most = LONG_STRIDES * STRIDE if tip(connection) - start > LONG_STRIDES * STRIDE else STRIDE
        headers = {row[0]: chain.Header(*row) for row in fetch(connection, _HEADERS, start=start, most=most)}
        if not headers:
            return False
        first, last = min(headers), max(headers)
        permits = sum(each.outcome == Outcome.PERMIT for each in headers.values())
        draw = Draw.over(first, last, chance(connection, audit_rate, permits, last))
        events = [Event(_EVENTS[each.outcome], each.sequence, each.kind) for each in headers.values()]
        counts = Counter((each.time[:10], each.kind, each.outcome) for each in headers.values())
        rows, closed, arrivals, at_chance = [], recalls.Closures(), Arrivals(), tallies.at_chance(draw.rate)
        report = Passenger(connection, start, headers)
        for sequence, assessment in each_assessment(connection, headers):
            report.count(sequence, assessment)
            closed.add(sequence, assessment)
            if assessment.outcome is Outcome.REVIEW:
                rows.append(arrivals.of(sequence, assessment, Reason.HELD))
            if assessment.outcome is not Outcome.PERMIT:
                continue
            day, kind = headers[sequence].time[:10], headers[sequence].kind
            if approval := assessment.decision.approval:  # A person has already decided those.
                counts[day, kind, tallies.RELEASED if approval.scope.case else tallies.COVERED] += 1
                continue
            counts[day, kind, at_chance] += 1
            if draw.picks(assessment.id):
                rows.append(arrivals.of(sequence, assessment, Reason.AUDIT, audit_rate=draw.rate))
                events.append(Event(EventType.AUDIT, sequence, kind))

    with ledger.transaction() as transaction:
        connection = transaction.connection
        if reached(connection) != start:  # Another process took this stride.
            return True
        if permits:
            DRAWS.add(transaction, draw)
        admission.enqueue(connection, rows, window)
        closed.save(connection)
        tallies.add(connection, counts)
        outbox.post(connection, events)
        report.save(connection)
        places.note(connection, _NAME, draw.last)
    return len(headers) == most
