"""Taking a verdict back. The chain keeps it, and gains a note that says so."""

from collections import defaultdict
from datetime import timedelta

from sqlalchemy import Connection, Select, func, select

from demur.server.review import recalls
from demur.server.review.types import WAITING, Reason
from demur.server.review.verdicts import PastVerdict, put_in_force, verdicts_where
from demur.store.ledger import Transaction
from demur.store.ledger.erasure import erased_through
from demur.store.ledger.notes import RECORDED, Recorded, Verdict
from demur.store.ledger.service_schema import reviews, verdicts


def undoable(connection: Connection, verdict_id: int, after: int = 0) -> Select[int, int]:
    """The sequence and note of each case on which that verdict is still in force, and whose evidence is kept."""
    later = verdicts.alias()
    overruling = select(later).where(
        later.c.sequence == verdicts.c.sequence, later.c.note > verdicts.c.note, later.c.undone_by.is_(None)
    )
    return (
        select(verdicts.c.sequence, verdicts.c.note)
        .where(verdicts.c.id == verdict_id, verdicts.c.undone_by.is_(None), ~overruling.exists())
        .where(verdicts.c.sequence > max(after, erased_through(connection)))
        .order_by(verdicts.c.sequence)
    )


def take_back(transaction: Transaction, note: int, sequences: list[int], by: str, hold: timedelta) -> None:
    """That note's verdict is the one in force on each of these."""
    connection, chosen = transaction.connection, verdicts.c.sequence.in_(sequences)
    connection.execute(verdicts.update().where(chosen, verdicts.c.note == note).values(undone_by=by))
    standing = select(verdicts.c.sequence, func.max(verdicts.c.note)).where(
        chosen, verdicts.c.undone_by.is_(None)
    )
    earlier = {row[0]: row[1] for row in connection.execute(standing.group_by(verdicts.c.sequence))}
    by_note = defaultdict[int, list[int]](list)
    for sequence in sequences:
        by_note[earlier.get(sequence, 0)].append(sequence)

    for restored, own in by_note.items():
        said: PastVerdict | None = None
        if restored:
            (found,) = verdicts_where(connection, verdicts.c.note == restored, verdicts.c.sequence == own[0])
            said = found.said
        verdict = said.verdict if said else Verdict.DISMISSED
        RECORDED.add(transaction, Recorded(verdict, by, own, None, undoes=note, restores=restored))
        lacking = said is None or len(said.approvals) < said.needed
        put_in_force(transaction, own, said, WAITING if lacking else verdict.value, by, hold)

    # These were never queued, so to be as they were is to have no review.
    unasked = reviews.c.sequence.in_(by_note.get(0, [])), reviews.c.reason == Reason.UNASKED.value
    never_queued = connection.scalars(select(reviews.c.sequence).where(*unasked)).all()
    connection.execute(reviews.delete().where(*unasked))
    recalls.put_back(connection, never_queued)
