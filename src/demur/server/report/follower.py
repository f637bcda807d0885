"""Keeps the report's counters up with the chain. Each place reached commits with what was counted on the way.

Reading an assessment costs more than counting it. So where the queue follows the chain too, the report rides along.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, exists, select

from demur.core.assessment import Assessment
from demur.core.kind import Kind
from demur.server.report.counters import UNANSWERED, Additions, Alert, Fate
from demur.server.review.types import WAITING, Reason
from demur.store.ledger import Ledger, places
from demur.store.ledger.chain import Header
from demur.store.ledger.driver import Query, insert
from demur.store.ledger.erasure import erased_through
from demur.store.ledger.notes import RECORDED, Verdict
from demur.store.ledger.report_schema import report_verdicts
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews
from demur.store.ledger.stored import each_assessment, sharing_an_id, tip

STRIDE = 2000
MOST_OF_ONE_ID = 256
"""Decisions under one id are read to tell which are on one alert. With more than this, each counts."""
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
_WITH_COUNTED_VERDICT = _HEADERS.with_only_columns(entries.c.sequence).join_from(
    entries, report_verdicts, report_verdicts.c.sequence == entries.c.sequence
)
_REVIEWED = _HEADERS.add_columns(
    *reviews.c["state", "reason", "audit_rate"], *report_verdicts.c["day", "fate", "verdict"]
).select_from(
    entries.outerjoin(reviews).outerjoin(report_verdicts, report_verdicts.c.sequence == entries.c.sequence)
)
_WEIGHTS = {"": 0, UNANSWERED: 1, Verdict.BENIGN: 2, Verdict.APPROVED: 2, Verdict.MALICIOUS: 3}
_LENIENCY = {Fate.HELD: 0, Fate.SHADOWED: 1, Fate.APPROVED: 2, Fate.CLOSED: 2}


class _Decision(NamedTuple):
    """One of several on an alert, without its evidence, which may be large."""

    sequence: int
    day: str
    fate: Fate
    is_release: bool
    verdict: str
    reason: str | None


def lag(connection: Connection) -> int:
    """How many entries of the chain are not counted yet."""
    return tip(connection) - places.reached(connection, _DECISIONS)


class _Count:
    """Of the alerts from the report's place up to entry `end`. Each counts once, by its latest decision."""

    def __init__(self, connection: Connection, start: int, end: int, headers: Iterable[Header]) -> None:
        self._start, self._end, self._erased = start, end, erased_through(connection)
        self._uncounted = {each.sequence: each for each in headers}
        self._additions = Additions()
        self._related = sharing_an_id(connection, self._uncounted, MOST_OF_ONE_ID)
        self._decisions = defaultdict[Hashable, list[int]](list)
        self._superseded: set[int] = set()
        earlier = _rows_at(connection, _HEADERS, (at for at in self._related if at <= start))
        for alert in _alerts(connection, earlier):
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
        if (places.reached(connection, _DECISIONS), erased_through(connection)) != (
            self._start,
            self._erased,
        ):
            return False
        for unreadable in list(self._uncounted):
            self.count(unreadable, None)
        self._additions.save(connection)
        if judged := _rows_at(connection, _WITH_COUNTED_VERDICT, self._superseded):
            _recount(connection, judged.keys())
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
        with ledger.transaction() as transaction:
            _recount(transaction.connection, judged[at : at + _VERDICTS_AT_ONCE])
    with ledger.transaction() as transaction:
        if not counted.save(transaction.connection):
            return True
        if notes:
            places.note(transaction.connection, _VERDICTS, now)
    return end < last or len(reopened) == STRIDE


def _recount(connection: Connection, sequences: Collection[int]) -> None:
    """Make the counters agree with the verdicts in force on these alerts. To do it twice changes nothing."""
    related = sharing_an_id(connection, sequences, MOST_OF_ONE_ID)
    rows = _rows_at(connection, _REVIEWED, related.union(sequences))
    by_alert = defaultdict[Hashable, list[_Decision]](list)
    for alert in _alerts(connection, {at: row for at, row in rows.items() if at in related}):
        row = rows[alert.sequence]
        by_alert[alert.identity].append(
            _Decision(alert.sequence, alert.day, alert.fate, alert.is_release, _in_force(row), row.reason)
        )
    due = {at: _in_force(row) for at, row in rows.items()}
    moved: dict[int, tuple[str, Fate]] = {}
    for decisions in by_alert.values():
        if len(decisions) > 1:
            judged, counted_as = _one_verdict(decisions)
            due |= {each.sequence: "" for each in decisions if each is not judged}
            if judged.verdict:
                moved[judged.sequence] = counted_as.day, counted_as.fate
    changed = {
        at: row
        for at, row in rows.items()
        if (row.verdict is None and _in_force(row))
        or due[at] != (row.verdict or "")
        or (at in moved and moved[at] != (row.day, row.fate))
    }

    additions, counted = Additions(), []
    for alert in _alerts(connection, changed):
        row = changed[alert.sequence]
        # Erasure may have taken the event's time since.
        before = (row.day, Fate(row.fate)) if row.day else (alert.day, alert.fate)
        after = moved.get(alert.sequence, before)
        for (day, fate), verdict, change in (before, row.verdict, -1), (after, due[alert.sequence], 1):
            if verdict:
                chance = row.audit_rate if row.reason == Reason.AUDIT and fate is Fate.CLOSED else 0.0
                additions.verdict(alert._replace(day=day, fate=fate), chance, verdict, change)
        counted.append((alert.sequence, after[0], after[1].value, due[alert.sequence]))
    additions.save(connection)
    update = "day = excluded.day, fate = excluded.fate, verdict = excluded.verdict"
    insert(connection, report_verdicts, counted, update)


def _one_verdict(decisions: list[_Decision]) -> tuple[_Decision, _Decision]:
    """Of one alert's decisions, the one whose verdict counts, and the one under whose fate it does."""
    latest = max(decisions, key=lambda each: (not each.is_release, each.sequence))
    judged = max(
        decisions, key=lambda each: (_WEIGHTS[each.verdict], each.reason == Reason.AUDIT, each.sequence)
    )
    # A miss stays a miss, whatever was decided afterwards.
    attacks = [each for each in decisions if each.verdict == Verdict.MALICIOUS]
    return judged, max([latest, *attacks], key=lambda each: _LENIENCY[each.fate])


def _rows_at(connection: Connection, query: Query, sequences: Iterable[int]) -> dict[int, Any]:
    wanted = sorted(sequences)
    return {
        row.sequence: row
        for at in range(0, len(wanted), STRIDE)
        for row in connection.execute(query.where(entries.c.sequence.in_(wanted[at : at + STRIDE])))
    }


def _alerts(connection: Connection, headers: Mapping[int, Any]) -> Iterator[Alert]:
    """In order, but for those that cannot be read, which come last."""
    unread = dict(headers)
    for sequence, assessment in each_assessment(connection, headers):
        yield Alert.of(unread.pop(sequence), assessment)
    for header in unread.values():
        yield Alert.of(header, None)


def _in_force(review: Any) -> str:
    if review.state in _COUNTED:
        return str(review.state)
    return UNANSWERED if review.reason in _REOPENED else ""
