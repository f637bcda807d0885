"""Reads the chain as it grows, and fills the queue from it.

Whatever recorded a decision (the service, a worker, the command line), it is followed exactly once, because
the place reached commits with all that follows from it. No decision waits for any of this.
"""

from collections import Counter

from sqlalchemy import Connection, select

from demur.core.decision import Outcome
from demur.server.review import admission, outbox, recalls, tallies
from demur.server.review.arrivals import Arrivals
from demur.server.review.audits import DRAWS, Draw, chance
from demur.server.review.types import Event, EventType, Reason
from demur.store.ledger import Ledger, chain
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import progress
from demur.store.ledger.stored import each_assessment

STRIDE = 500

_NAME = "queue"
_EVENTS: dict[str, EventType] = {
    Outcome.PERMIT: EventType.PERMITTED,
    Outcome.REVIEW: EventType.HELD,
    Outcome.DENY: EventType.DENIED,
}
_DECISIONS = select(*entries.c["sequence", "id", "time", "kind", "outcome"]).where(
    entries.c.kind.not_in(chain.BOOKKEEPING)
)
_HEADERS = _DECISIONS.order_by(entries.c.sequence).limit(STRIDE)
_LAST_DECISION = _DECISIONS.with_only_columns(entries.c.sequence).order_by(entries.c.sequence.desc()).limit(1)


def reached(connection: Connection) -> int:
    return connection.scalar(select(progress.c.sequence).where(progress.c.name == _NAME)) or 0


def lag(connection: Connection) -> int:
    """How many entries lie between the queue's place and the last decision."""
    return max(0, (connection.scalar(_LAST_DECISION) or 0) - reached(connection))


def follow(ledger: Ledger, audit_rate: float | None, window: int) -> bool:
    """Take one stride, and say whether there may be more. `window` is that of an incident, in seconds."""
    with ledger.reading() as connection:
        start = reached(connection)
        headers = connection.execute(_HEADERS.where(entries.c.sequence > start)).all()
        if not headers:
            return False
        permits = sum(each.outcome == Outcome.PERMIT for each in headers)
        draw = Draw.over(headers[0].sequence, headers[-1].sequence, chance(connection, audit_rate, permits))
        rows, events = [], [Event(_EVENTS[each.outcome], each.sequence, each.kind) for each in headers]
        days, closed = {each.sequence: each.time[:10] for each in headers}, []
        counts = Counter((days[each.sequence], each.kind, each.outcome) for each in headers)
        wanted = [each.sequence for each in headers if each.outcome != Outcome.DENY]
        arrivals = Arrivals()
        for sequence, assessment in each_assessment(connection, wanted):
            closed += recalls.closures_of(sequence, assessment)
            if assessment.outcome is Outcome.REVIEW:
                rows.append(arrivals.of(sequence, assessment, Reason.HELD))
                continue
            kind, approval = assessment.inputs.case.kind, assessment.decision.approval
            released = approval and approval.scope.case
            if approval:  # A person has already decided those.
                counts[days[sequence], kind.value, tallies.RELEASED if released else tallies.COVERED] += 1
                continue
            counts[days[sequence], kind.value, tallies.at_chance(draw.rate)] += 1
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
        recalls.remember(connection, closed)
        tallies.add(connection, counts)
        outbox.post(connection, events)
        connection.execute(progress.delete().where(progress.c.name == _NAME))
        connection.execute(progress.insert().values(name=_NAME, sequence=draw.last))
    return len(headers) == STRIDE
