"""Erases old evidence from the ledger, and what the queue and the batches kept of it. Verdicts and counts stay."""

from datetime import UTC, datetime

from sqlalchemy import Connection, select

from demur.server.report import counters
from demur.server.review import admission, search
from demur.server.review.types import EXPIRED, WAITING
from demur.server.sync import tracking
from demur.store.ledger import Ledger
from demur.store.ledger.erasure import STRIDE, erased_through
from demur.store.ledger.service_schema import (
    batch_items,
    batches,
    closures,
    incident_links,
    memberships,
    outbox,
    queue_entries,
    recalls,
    review_groups,
    reviews,
    verdicts,
)

_ERASED_PROBLEM = b"it was unreadable; the cause was erased"


def erase(ledger: Ledger, before: datetime) -> int:
    """Returns how many assessments were erased."""
    count = ledger.erase(before)
    after: int | None = 0
    while after is not None:
        after = _clear_reviews(ledger, after)
    while _clear_groups(ledger):
        pass
    with ledger.transaction() as transaction:
        through = erased_through(transaction.connection)
        transaction.connection.execute(outbox.delete().where(outbox.c.sequence <= through))
        transaction.connection.execute(closures.delete().where(closures.c.sequence <= through))
        transaction.connection.execute(incident_links.delete().where(incident_links.c.sequence <= through))
        transaction.connection.execute(recalls.delete().where(recalls.c.attack <= through))
        counters.forget(transaction.connection)
        tracking.forget(transaction.connection, through, before)
        _clear_entries(transaction.connection)
        _clear_batches(transaction.connection, before)
    return count + ledger.erase(before)  # Again, for the old pages that held the comments.


def _clear_batches(connection: Connection, before: datetime) -> None:
    """Why a record was unreadable may quote it, and so may a notice."""
    old = batches.c.time < before.astimezone(UTC).isoformat()
    quoting = batch_items.update().where(
        batch_items.c.batch.in_(select(batches.c.id).where(old, batches.c.unreadable > 0)),
        batch_items.c.problem != _ERASED_PROBLEM,
    )
    connection.execute(quoting.values(problem=_ERASED_PROBLEM))
    connection.execute(batches.update().where(old).values(notices=b"[]"))


def _clear_groups(ledger: Ledger) -> bool:
    """Forget a stride of those whose every case is erased, and say whether there may be more."""
    with ledger.transaction() as transaction:
        connection, groups = transaction.connection, review_groups.c
        kept = select(reviews).where(reviews.c.group_key == groups.key)
        erased = select(groups.key).where(groups.newest <= erased_through(connection), ~kept.exists())
        keys = connection.scalars(erased.limit(STRIDE)).all()
        search.forget(connection, keys)
        connection.execute(memberships.delete().where(memberships.c.group_key.in_(keys)))
        connection.execute(review_groups.delete().where(groups.key.in_(keys)))
    return len(keys) == STRIDE


def _clear_entries(connection: Connection) -> None:
    members = select(memberships).where(memberships.c.entry == queue_entries.c.key)
    connection.execute(queue_entries.delete().filter_by(open=False).where(~members.exists()))


def _clear_reviews(ledger: Ledger, after: int) -> int | None:
    """Clear one stride, and return where it ended. Keys and patterns are digests that could confirm a guess."""
    with ledger.reading() as connection:
        uncleared = select(reviews.c.sequence).where(
            reviews.c.sequence.between(after + 1, erased_through(connection)), reviews.c.pattern != ""
        )
        stride: list[int] = list(connection.scalars(uncleared.order_by(reviews.c.sequence).limit(STRIDE)))
    if not stride:
        return None
    with ledger.transaction() as transaction:
        connection, chosen = transaction.connection, reviews.c.sequence.in_(stride)
        waiting = (chosen, reviews.c.state == WAITING)
        expiring = connection.execute(admission.REVIEWS.where(*waiting)).all()
        connection.execute(reviews.update().where(*waiting).values(state=EXPIRED))
        admission.release(connection, expiring)
        blank = {"group_key": "", "pattern": "", "digest": None, "comment": None}
        connection.execute(reviews.update().where(chosen).values(blank))
        connection.execute(verdicts.update().where(verdicts.c.sequence.in_(stride)).values(comment=None))
    return stride[-1]
