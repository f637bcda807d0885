"""Brings back what analysts decided in the SIEM, as verdicts like those given in demur's own queue."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, select

from demur.core.case import Case
from demur.core.errors import InputError
from demur.kinds.alerts.history.verdicts import Place, settle, tool_verdicts
from demur.server.review.service import ReviewService
from demur.server.review.types import WAITING, Reason
from demur.server.review.verdicts import GivenVerdict
from demur.server.sync import tracking
from demur.server.sync.pulling import Puller
from demur.server.sync.tracking import State, Tracked
from demur.siem.interface import Alert
from demur.siem.records import revision
from demur.store.ledger.notes import Verdict
from demur.store.ledger.sync_schema import synced_alerts

_COMMENTS = {Verdict.DISMISSED: "Closed in the SIEM, with no verdict."}
_MOST_REMEMBERED = 100_000


def verdict_on(alert: Alert, cases: Sequence[Case]) -> Verdict | None:
    """A person's, on a closed alert. None for demur's own closure, which must never teach it."""
    try:
        said = [settle(list(tool_verdicts(case, Place(alert.id, 0)))) for case in cases]
    except InputError:  # Its fields disagree.
        said = []
    if any(each and each.malicious for each in said):
        return Verdict.MALICIOUS
    if alert.closed_by_demur:
        return None
    if not said or not all(each and not each.by_demur for each in said):
        return Verdict.DISMISSED
    return Verdict.APPROVED if any(each and each.test for each in said) else Verdict.BENIGN


def _unrecorded(connection: Connection, said: Mapping[str, Verdict | None]) -> dict[Verdict, list[str]]:
    """The keys of the alerts whose verdict is news, by that verdict."""
    news = defaultdict[Verdict, list[str]](list)
    for key, alert in tracking.load(connection, said).items():
        verdict = said[key]
        if verdict is None and alert.state == State.LEFT:
            verdict = Verdict.DISMISSED
        # If a closure had lost its mark, it would otherwise come back as a person's benign verdict.
        doubtful = alert.state == State.CLOSED and verdict is not Verdict.MALICIOUS
        if verdict and verdict != alert.verdict and not doubtful:
            news[verdict].append(key)
    return news


class Feedback:
    def __init__(self, puller: Puller, reviews: ReviewService) -> None:
        self._puller, self._reviews = puller, reviews
        self._reviewer = f"siem:{puller.siem.partition('-')[0]}"
        self._verdicts: dict[tuple[str, bool], Verdict | None] = {}
        self._reader = puller.gate().reader

    def news(self, closed: Sequence[Alert], learned: datetime | None) -> list[Alert]:
        """Of those that the history already has, only the attacks. It has none that was pulled while open."""
        keys = [Tracked.new(self._puller.siem, each.id).key for each in closed]
        with self._reviews.ledger.reading() as connection:
            pulled = tracking.load(connection, keys)
        return [
            each
            for key, each in zip(keys, closed, strict=True)
            if key in pulled
            or not (learned and each.changed < learned)
            or self._verdict_on(each) is Verdict.MALICIOUS
        ]

    def retract(self, not_closed: Sequence[Alert]) -> None:
        """To reopen an alert takes back a harmless verdict, and so what it taught."""
        keys = [Tracked.new(self._puller.siem, each.id).key for each in not_closed]
        judged = synced_alerts.c.key.in_(keys), synced_alerts.c.verdict.is_not(None)
        retracted = select(synced_alerts.c.key).where(*judged)
        with self._reviews.ledger.reading() as connection:
            if not connection.scalar(retracted.limit(1)):
                return
        with self._reviews.ledger.transaction() as transaction:
            connection = transaction.connection
            cases = tracking.cases_of(connection, connection.scalars(retracted))
            connection.execute(synced_alerts.update().where(*judged).values(verdict=None))
            taught = {
                each.sequence
                for own in cases.values()
                for each in own
                if each.reviewer == self._reviewer and each.state in tracking.HARMLESS
            }
            given = GivenVerdict(Verdict.DISMISSED, self._reviewer, "It was reopened in the SIEM.")
            self._reviews.record(transaction, sorted(taught), given)

    def take(self, closed: Sequence[Alert]) -> None:
        """The puller has taken these alerts, and the queue has caught up with that."""
        said = {Tracked.new(self._puller.siem, each.id).key: self._verdict_on(each) for each in closed}
        with self._reviews.ledger.reading() as connection:
            if not _unrecorded(connection, said):
                return
        with self._reviews.ledger.transaction() as transaction:
            connection = transaction.connection
            for verdict, keys in _unrecorded(connection, said).items():
                cases = tracking.cases_of(connection, keys)
                tracking.move(connection, keys, State.LEFT)
                chosen = synced_alerts.c.key.in_(keys)
                connection.execute(synced_alerts.update().where(chosen).values(verdict=verdict.value))
                sequences = {
                    each.sequence for key in keys for each in cases[key] if self._takes(each, verdict)
                }
                given = GivenVerdict(verdict, self._reviewer, _COMMENTS.get(verdict, ""))
                self._reviews.record(transaction, sorted(sequences), given)
                self._puller.counts["verdicts"] += len(keys) * (verdict is not Verdict.DISMISSED)

    def drop_earlier(self, keys: Collection[str]) -> None:
        """An alert that was assessed again waits once, as it is now."""
        if not keys:
            return
        with self._reviews.ledger.transaction() as transaction:
            cases = tracking.cases_of(transaction.connection, keys)
            earlier = {
                each.sequence
                for own in cases.values()
                for each in own
                if not each.current and (each.state, each.reason) == (WAITING, Reason.HELD)
            }
            given = GivenVerdict(Verdict.DISMISSED, self._reviewer, "It has been assessed again.")
            self._reviews.record(transaction, sorted(earlier), given)

    def _verdict_on(self, alert: Alert) -> Verdict | None:
        """Each round lists the latest alerts again, and a digest of one costs a tenth of reading it."""
        reader = self._puller.gate().reader
        if reader is not self._reader or len(self._verdicts) > _MOST_REMEMBERED:
            self._reader, self._verdicts = reader, {}
        # Of the whole record, since a verdict can be added to it with no change of time or status.
        seen = revision(alert.record), alert.closed_by_demur
        if seen not in self._verdicts:
            self._verdicts[seen] = verdict_on(alert, self._puller.cases(alert))
        return self._verdicts[seen]

    def _takes(self, case: Row[*tuple[Any, ...]], verdict: Verdict) -> bool:
        state: str | None = case.state
        corrects_itself: bool = case.reviewer == self._reviewer and state != Verdict.DISMISSED
        if state == verdict or not (case.current or corrects_itself):
            return False
        if verdict is Verdict.DISMISSED:
            # To tidy an attack away in the SIEM takes nothing back. An audit still needs its answer.
            waits: bool = state == WAITING and case.reason != Reason.AUDIT
            return waits or (corrects_itself and state != Verdict.MALICIOUS)
        return corrects_itself or state != Verdict.MALICIOUS
