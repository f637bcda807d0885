"""Keeps the report's counters up with the chain. Each place reached commits with what was counted on the way.

Reading an assessment costs more than counting it. So where the queue follows the chain too, the report rides along.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import Connection, exists, select

from demur.core.assessment import Assessment
from demur.core.kind import Kind
from demur.server.report.counters import UNANSWERED, Additions, Alert, Fate
from demur.server.review.types import WAITING, Reason
from demur.store.ledger import Ledger, places
from demur.store.ledger.chain import Header
from demur.store.ledger.driver import insert
from demur.store.ledger.erasure import erased_through
from demur.store.ledger.notes import RECORDED, Verdict
from demur.store.ledger.report_schema import report_verdicts
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews
from demur.store.ledger.stored import each_assessment, tip

STRIDE = 2000
_VERDICTS_AT_ONCE = 200
"""They are read under the lock that decisions wait for."""

_DECISIONS, _VERDICTS = "report", "report verdicts"
_ALERTS = [kind.value for kind in Kind if kind.is_event]
_HEADERS = select(*entries.c[Header._fields]).where(entries.c.kind.in_(_ALERTS))
_COUNTED = Verdict.MALICIOUS, Verdict.BENIGN, Verdict.APPROVED
_REOPENED = Reason.AUDIT.value, Reason.RECALLED.value
# A closure joins the queue with no entry in the chain, so these have to be looked for.
_NEWLY_REOPENED = (
    _HEADERS.with_only_columns(reviews.c.sequence)
    .join_from(reviews, entries)
    .where(reviews.c.reason.in_(_REOPENED), reviews.c.state == WAITING)
    .where(~exists().where(report_verdicts.c.sequence == reviews.c.sequence))
    .limit(STRIDE)
)


def lag(connection: Connection) -> int:
    """How many entries of the chain are not counted yet."""
    return tip(connection) - places.reached(connection, _DECISIONS)


class _Count:
    """Of the alerts from the report's place up to entry `end`."""

    def __init__(self, connection: Connection, start: int, end: int, headers: Iterable[Header]) -> None:
        self._start, self._end, self._erased = start, end, erased_through(connection)
        self._uncounted = {each.sequence: each for each in headers}
        self._additions = Additions()

    def count(self, sequence: int, assessment: Assessment | None) -> None:
        if header := self._uncounted.pop(sequence, None):
            self._additions.alert(Alert.of(header, assessment))

    def save(self, connection: Connection) -> bool:
        """Not if another process took this stride, or an erasure took names that must not come back."""
        if self._end <= self._start:
            return True
        if (places.reached(connection, _DECISIONS), erased_through(connection)) != (self._start, self._erased):
            return False
        for unreadable in list(self._uncounted):
            self.count(unreadable, None)
        self._additions.save(connection)
        places.note(connection, _DECISIONS, self._end)
        return True


class Passenger(_Count):
    """Counts what another follower reads: all the decisions after entry `after`, up to the last of `headers`."""

    def __init__(self, connection: Connection, after: int, headers: Mapping[int, Header]) -> None:
        start = places.reached(connection, _DECISIONS)
        end = max(headers) if start >= after else start  # Left behind, it must catch up by itself.
        own = (each for at, each in headers.items() if start < at <= end and each.kind in _ALERTS)
        super().__init__(connection, start, end, own)


def follow(ledger: Ledger, through: int | None = None) -> bool:
    """Take one stride, and say whether there may be more. What lies past `through` is left for a `Passenger`."""
    with ledger.reading() as connection:
        start, now = places.reached(connection, _DECISIONS), tip(connection)
        last = now if through is None else max(start, through)
        end = min(last, start + STRIDE)
        # Verdicts wait until their alerts are counted.
        reopened = connection.scalars(_NEWLY_REOPENED).all() if end == last else []
        notes = RECORDED.timed(connection, places.reached(connection, _VERDICTS)) if end == last else []
        if start == last and not (reopened or notes):
            return False
        rows = connection.execute(_HEADERS.where(entries.c.sequence.between(start + 1, end)))
        headers = [Header(*row) for row in rows]
        counted = _Count(connection, start, end, headers)
        for sequence, assessment in each_assessment(connection, [each.sequence for each in headers]):
            counted.count(sequence, assessment)
        judged = sorted({sequence for _, note in notes for sequence in note.sequences}.union(reopened))

    for at in range(0, len(judged), _VERDICTS_AT_ONCE):
        _recount(ledger, judged[at : at + _VERDICTS_AT_ONCE])
    with ledger.transaction() as transaction:
        if not counted.save(transaction.connection):
            return True
        if notes:
            places.note(transaction.connection, _VERDICTS, now)
    return end < last or len(reopened) == STRIDE


def _recount(ledger: Ledger, sequences: list[int]) -> None:
    """Make the counters agree with the verdicts in force. To do it twice changes nothing."""
    counted = report_verdicts.c
    query = (
        _HEADERS.add_columns(reviews.c.state, reviews.c.reason, reviews.c.audit_rate)
        .add_columns(counted.day, counted.fate, counted.verdict)
        .select_from(
            entries.outerjoin(reviews).outerjoin(report_verdicts, counted.sequence == entries.c.sequence)
        )
        .where(entries.c.sequence.in_(sequences))
    )
    with ledger.transaction() as transaction:
        connection, additions, rows = transaction.connection, Additions(), []
        changed = {
            row.sequence: (row, verdict)
            for row in connection.execute(query)
            if (verdict := _in_force(row)) != (row.verdict or "")
        }

        def recount(alert: Alert) -> None:
            row, verdict = changed.pop(alert.sequence)
            if row.day:  # Erasure may have taken the event's time since.
                alert = alert._replace(day=row.day, fate=Fate(row.fate))
            chance = row.audit_rate if row.reason == Reason.AUDIT else 0.0
            for word, change in (row.verdict, -1), (verdict, 1):
                if word:
                    additions.verdict(alert, chance, word, change)
            rows.append((alert.sequence, alert.day, alert.fate.value, verdict))

        for sequence, assessment in each_assessment(connection, list(changed)):
            recount(Alert.of(changed[sequence][0], assessment))
        for unreadable, _ in list(changed.values()):
            recount(Alert.of(unreadable, None))
        additions.save(connection)
        insert(connection, report_verdicts, rows, "verdict = excluded.verdict")


def _in_force(review: Any) -> str:
    if review.state in _COUNTED:
        return str(review.state)
    return UNANSWERED if review.reason in _REOPENED else ""
