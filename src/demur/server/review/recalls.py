"""Brings back for review what the gate closed on the hosts and actors of a confirmed attack.

A verdict only leaves a request, which commits with it. The closures are then queued a stride at a time. The
request is kept, so that an undo of one attack leaves what another also calls for.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import timedelta
from hashlib import blake2b

from sqlalchemy import Connection, bindparam, select

from demur.core.assessment import Assessment
from demur.core.decision import Outcome, Status
from demur.kinds.alerts.memory.attack_holds import minutes_of, names_of
from demur.server.review import admission, outbox
from demur.server.review.arrivals import Arrivals
from demur.server.review.types import WAITING, Event, EventType, Reason
from demur.server.sync import tracking
from demur.store.ledger import Ledger, chain
from demur.store.ledger.driver import insert
from demur.store.ledger.notes import Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import closures, recalls, review_strata, reviews
from demur.store.ledger.stored import each_assessment

STRIDE = 500
WOULD_CLOSE = "shadow "
"""Starts the names in `closures` of what was never closed, which no recall then meets."""

Closure = tuple[str, int, int]
"""A row of `closures`."""

_DUE = select(closures).where(closures.c.name == bindparam("name"), closures.c.minute >= bindparam("since"))
_STILL_AN_ATTACK = (
    select(reviews).where(reviews.c.sequence == recalls.c.attack, reviews.c.state == Verdict.MALICIOUS.value)
).exists()
_FORGET = closures.delete().where(*(column == bindparam(f"its_{column.name}") for column in closures.c))


class Closures:
    """Gathers those of one stride, in which most alerts share their parties."""

    def __init__(self) -> None:
        self.rows: list[Closure] = []
        self._names: dict[object, list[str]] = {}

    def add(self, sequence: int, closed: Assessment) -> None:
        """Not an alert that a person released. What shadow mode held back is kept too, for timelines."""
        case, decision = closed.inputs.case, closed.decision
        permitted = decision.outcome is Outcome.PERMIT
        if not (permitted or decision.status is Status.SHADOWED) or not case.kind.is_event:
            return
        if decision.approval and decision.approval.scope.case:
            return
        if (own := self._names.get(key := (permitted, case.targets, case.actors))) is None:
            own = self._names[key] = [("" if permitted else WOULD_CLOSE) + name for name in names(closed)]
        minute = max(minutes_of(case, closed.inputs.now))
        self.rows += [(name, minute, sequence) for name in own]

    def save(self, connection: Connection) -> None:
        insert(connection, closures, sorted(self.rows), update="minute = excluded.minute")


def implicated(sequence: int, attack: Assessment, hold: timedelta) -> dict[str, tuple[int, int]]:
    """Each name, with the minute from which its closures are in doubt, and the attack's sequence."""
    since = max(0, min(minutes_of(attack.inputs.case, attack.inputs.now)) - hold // timedelta(minutes=1))
    return dict.fromkeys(names(attack), (since, sequence))


def request(connection: Connection, verdict_id: int, wanted: Iterable[Mapping[str, tuple[int, int]]]) -> None:
    earliest: dict[str, tuple[int, int]] = {}
    for each in wanted:
        earliest |= {name: min(cause, earliest.get(name, cause)) for name, cause in each.items()}
    since = "CASE WHEN excluded.since < recalls.since THEN excluded.since ELSE recalls.since END"
    rows = [(name, verdict_id, *cause, 0) for name, cause in earliest.items()]
    insert(connection, recalls, rows, update=f"since = {since}, done = 0")


def cancel(connection: Connection, verdict_id: int) -> bool:
    """Take a stride of what that verdict recalled out of the queue, and say whether there may be more."""
    connection.execute(recalls.delete().where(recalls.c.note == verdict_id))
    query = admission.REVIEWS.where(reviews.c.recalled_by == verdict_id, reviews.c.state == WAITING)
    rows = connection.execute(query.add_columns(entries.c.time.label("decided")).limit(STRIDE)).all()
    sequences = [row.sequence for row in rows]
    for (day, band), count in Counter((row.decided[:10], int(row.urgency)) for row in rows).items():
        stratum = review_strata.update().filter_by(day=day, reason=Reason.RECALLED.value, band=band)
        connection.execute(stratum.values(queued=review_strata.c.queued - count))
    connection.execute(reviews.delete().where(reviews.c.sequence.in_(sequences)))
    admission.release(connection, rows)
    put_back(connection, sequences)
    return len(rows) == STRIDE


def put_back(connection: Connection, sequences: Collection[int]) -> None:
    """These are closures once more, which the attacks that still stand may recall."""
    found = Closures()
    for sequence, closed in each_assessment(connection, sequences):
        found.add(sequence, closed)
    found.save(connection)
    again = recalls.update().where(recalls.c.name == bindparam("theirs"), _STILL_AN_ATTACK).values(done=0)
    if found.rows:
        connection.execute(again, [{"theirs": name} for name in {name for name, _, _ in found.rows}])


def step(ledger: Ledger, followed: Callable[[Connection], int], window: int) -> bool:
    """Take one stride, and say whether there may be more. `followed` tells how far the queue has come."""
    with ledger.reading() as connection:
        asked = connection.execute(
            select(recalls).filter_by(done=0).order_by(recalls.c.note).limit(1)
        ).first()
        if asked is None:
            return False
        unfollowed = select(entries.c.sequence).where(
            entries.c.sequence.between(followed(connection) + 1, asked.note),
            entries.c.kind.not_in(chain.BOOKKEEPING),
        )
        if connection.execute(unfollowed.limit(1)).first():
            return True
        due = connection.execute(_DUE.limit(STRIDE), {"name": asked.name, "since": asked.since}).all()
        found = each_assessment(connection, [each.sequence for each in due])
        arrivals = Arrivals()
        closed = [
            arrivals.of(sequence, each, Reason.RECALLED, recalled_by=asked.note) for sequence, each in found
        ]
        permits = {each.review["sequence"]: each for each in closed}

    with ledger.transaction() as transaction:
        connection, own = transaction.connection, {"name": asked.name, "note": asked.note}
        if not connection.execute(select(recalls).filter_by(**own)).first():  # Its verdict was just undone.
            return True
        chosen = select(reviews).where(reviews.c.sequence.in_(permits))
        known = {each.sequence: (each.reason, each.state) for each in connection.execute(chosen)}
        admission.enqueue(connection, [each for at, each in permits.items() if at not in known], window)
        # An audit stays one, or the sample would lose just those permits that are likeliest to be misses.
        reopened = [at for at in permits if known.get(at) in (None, (Reason.AUDIT, WAITING))]
        outbox.post(connection, [Event(EventType.RECALLED, at, permits[at].kind) for at in reopened])
        tracking.follow_recall(connection, reopened)
        if due:
            done = [{f"its_{name}": value for name, value in each._asdict().items()} for each in due]
            connection.execute(_FORGET, done)
        if not connection.execute(_DUE.limit(1), {"name": asked.name, "since": asked.since}).first():
            connection.execute(recalls.update().filter_by(**own).values(done=1))
    return True


def names(assessment: Assessment) -> set[str]:
    encoded = (name.encode(errors="surrogatepass") for name in names_of(assessment.inputs.case))
    return {blake2b(name, digest_size=8).hexdigest() for name in encoded}
