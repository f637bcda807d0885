"""Keeps the report's counters up with the chain. Each place reached commits with what was counted on the way.

Reading an assessment costs more than counting it. So where the queue follows the chain too, the report rides along.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from sqlalchemy import Connection

from demur.core.assessment import Assessment
from demur.server.report.counters import Additions, Alert
from demur.server.report.decisions import ALERT_KINDS, HEADERS, alerts_at, maybe_decided_again, rows_at
from demur.server.report.verdicts import NEWLY_REOPENED, WITH_COUNTED_VERDICT, recount
from demur.store.ledger import Ledger, places
from demur.store.ledger.chain import Header
from demur.store.ledger.erasure import erased_through
from demur.store.ledger.notes import RECORDED
from demur.store.ledger.schema import entries
from demur.store.ledger.stored import each_assessment, tip

STRIDE = 2000
_VERDICTS_AT_ONCE = 200
"""They are read under the lock that decisions wait for."""

_DECISIONS, _VERDICTS = "report", "report verdicts"


def lag(connection: Connection) -> int:
    """How many entries of the chain are not counted yet."""
    return tip(connection) - places.reached(connection, _DECISIONS)


class _Count:
    """Of the alerts from the report's place up to entry `end`. Each counts once, by its latest decision."""

    def __init__(self, connection: Connection, start: int, end: int, headers: Iterable[Header]) -> None:
        self._start, self._end, self._erased = start, end, erased_through(connection)
        self._uncounted = {each.sequence: each for each in headers}
        self._additions = Additions()
        self._related = maybe_decided_again(connection, self._uncounted)
        self._decisions = defaultdict[Hashable, list[int]](list)
        self._superseded: set[int] = set()
        earlier = rows_at(connection, HEADERS, (at for at in self._related if at <= start))
        for alert in alerts_at(connection, earlier):
            self._remember(alert)

    def count(self, sequence: int, assessment: Assessment | None) -> None:
        if header := self._uncounted.pop(sequence, None):
            alert = Alert.of(header, assessment)
            self._additions.alert(alert)
            if sequence in self._related:
                self._additions.supersede(alert)
                self._superseded.update(self._decisions[alert.identity])
                self._remember(alert)

    def _remember(self, alert: Alert) -> None:
        self._additions.remember(alert)
        self._decisions[alert.identity].append(alert.sequence)

    def save(self, connection: Connection) -> bool:
        """Not if another process took this stride, or an erasure took names that must not come back."""
        if self._end <= self._start:
            return True
        if (
            places.reached(connection, _DECISIONS) != self._start
            or erased_through(connection) != self._erased
        ):
            return False
        for unreadable in list(self._uncounted):
            self.count(unreadable, None)
        self._additions.save(connection)
        if judged := rows_at(connection, WITH_COUNTED_VERDICT, self._superseded):
            recount(connection, judged.keys())
        places.note(connection, _DECISIONS, self._end)
        return True


class Passenger(_Count):
    """Counts what another follower reads: all the decisions after entry `after`, up to the last of `headers`."""

    def __init__(self, connection: Connection, after: int, headers: Mapping[int, Header]) -> None:
        start = places.reached(connection, _DECISIONS)
        end = max(headers) if start >= after else start  # Left behind, it must catch up by itself.
        own = (each for at, each in headers.items() if start < at <= end and each.kind in ALERT_KINDS)
        super().__init__(connection, start, end, own)


def follow(ledger: Ledger, through: int | None = None) -> bool:
    """Take one stride, and say whether there may be more. What lies past `through` is left for a `Passenger`."""
    with ledger.reading() as connection:
        start, now = places.reached(connection, _DECISIONS), tip(connection)
        last = now if through is None else max(start, through)
        end = min(last, start + STRIDE)
        # Verdicts wait until their alerts are counted.
        reopened = connection.scalars(NEWLY_REOPENED.limit(STRIDE)).all() if end == last else []
        notes = RECORDED.timed(connection, places.reached(connection, _VERDICTS)) if end == last else []
        if start == last and not (reopened or notes):
            return False
        rows = connection.execute(HEADERS.where(entries.c.sequence.between(start + 1, end)))
        headers = [Header(*row) for row in rows]
        counted = _Count(connection, start, end, headers)
        for sequence, assessment in each_assessment(connection, [each.sequence for each in headers]):
            counted.count(sequence, assessment)
        judged = sorted({sequence for _, note in notes for sequence in note.sequences}.union(reopened))

    for at in range(0, len(judged), _VERDICTS_AT_ONCE):
        with ledger.transaction() as transaction:
            recount(transaction.connection, judged[at : at + _VERDICTS_AT_ONCE])
    with ledger.transaction() as transaction:
        if not counted.save(transaction.connection):
            return True
        if notes:
            places.note(transaction.connection, _VERDICTS, now)
    return end < last or len(reopened) == STRIDE
