"""Checks the review tables against the chain's own record of draws and verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sqlalchemy import Connection, select

from demur.core.decision import Outcome, Status
from demur.server.review.audits import DRAWS
from demur.server.review.types import Reason
from demur.store.ledger.notes import RECORDED, Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews, verdicts
from demur.store.ledger.stored import each_assessment


def discrepancies(connection: Connection) -> Iterator[str]:
    yield from _in_audits(connection)
    given, standing = Counter[tuple[int, str, str]](), defaultdict[int, list[tuple[str, str]]](list)
    for note in RECORDED.all(connection):
        for sequence in note.sequences:
            if note.undoes:  # Only the verdict in force can be undone.
                del standing[sequence][-1:]
            else:
                given[sequence, note.verdict.value, note.reviewer] += 1
                standing[sequence].append((note.verdict.value, note.reviewer))
    yield from _in_verdicts(connection, {sequence: said[-1] for sequence, said in standing.items() if said})
    yield from _in_histories(connection, given)


def _in_audits(connection: Connection) -> Iterator[str]:
    permits = select(entries.c.sequence, entries.c.id).where(entries.c.outcome == Outcome.PERMIT.value)
    drawn = {
        sequence: draw.rate
        for draw in DRAWS.all(connection)
        for sequence, name in connection.execute(
            permits.where(entries.c.sequence.between(draw.first, draw.last))
        )
        if draw.picks(name)
    }
    audits = select(reviews.c.sequence, reviews.c.audit_rate).where(reviews.c.reason == Reason.AUDIT.value)
    for sequence, rate in connection.execute(audits):
        if drawn.pop(sequence, None) != rate:
            yield f"entry {sequence}: it is listed as an audit that no draw gave"
    for sequence, assessment in each_assessment(connection, drawn):
        if assessment.decision.status is not Status.APPROVED:
            yield f"entry {sequence}: it was drawn for an audit, but is not listed as one"


def _in_verdicts(connection: Connection, chained: dict[int, tuple[str, str]]) -> Iterator[str]:
    rows = select(reviews.c.sequence, reviews.c.state, reviews.c.reviewer)
    judged = reviews.c.state.in_(list(Verdict)) | reviews.c.reviewer.is_not(None)
    for sequence, state, reviewer in connection.execute(rows.where(judged)):
        # A verdict leaves a case waiting only if it is an approval, and more people must give theirs.
        verdict = state if state in list(Verdict) else Verdict.APPROVED
        if chained.pop(sequence, None) != (verdict, reviewer):
            yield f"entry {sequence}: its verdict is not the one in the chain"
    for sequence in chained:
        yield f"entry {sequence}: the chain has a verdict that the queue has lost"


def _in_histories(connection: Connection, chained: Counter[tuple[int, str, str]]) -> Iterator[str]:
    rows = connection.execute(select(*verdicts.c["sequence", "verdict", "reviewer"]))
    kept = Counter((sequence, verdict, reviewer) for sequence, verdict, reviewer in rows)
    for sequence in sorted({each[0] for each in (chained - kept) + (kept - chained)}):
        yield f"entry {sequence}: its list of verdicts is not the one in the chain"
