"""Closes and reopens alerts in the SIEM, each straight after a fresh look at it."""

import logging
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Row, select

from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.server.sync import tracking
from demur.server.sync.feedback import Feedback, verdict_on
from demur.server.sync.pulling import Pulled, Puller
from demur.server.sync.tracking import State, Tracked
from demur.siem.interface import CLOSED, REOPENED, Alert, Ground, RefusedError, SiemError, Status
from demur.store.ledger.chain import stamp
from demur.store.ledger.notes import Verdict
from demur.store.ledger.stored import each_assessment
from demur.store.ledger.sync_schema import synced_alerts

SECONDS = 60
"""Then the round ends, so that no closure rests on verdicts that were read longer ago."""
_RETRY_REFUSED = timedelta(minutes=15)
_FAILURES_IN_A_ROW = 3
_MOST_GROUNDS, _GROUND_WIDTH = 5, 300

_log = logging.getLogger("demur")


class Delivery:
    def __init__(self, puller: Puller, feedback: Feedback, stopping: threading.Event) -> None:
        self._puller, self._feedback, self._stopping = puller, feedback, stopping
        self._connector, self._ledger = puller.connector, puller.gate().ledger

    def run(self, state: State) -> bool:
        """Deliver what is owed in that state, for a while. Returns whether anything was."""
        deadline, started, delivered = time.monotonic() + SECONDS, stamp(datetime.now(UTC)), False
        own = synced_alerts.c.siem == self._puller.siem, synced_alerts.c.state == state.value
        first = (
            select(synced_alerts).where(*own, synced_alerts.c.due <= started).order_by(synced_alerts.c.due)
        )
        failures: list[SiemError] = []
        while time.monotonic() < deadline and not self._stopping.is_set():
            with self._ledger.reading() as connection:
                if (row := connection.execute(first.limit(1)).first()) is None:
                    break
            tracked = Tracked(*row)
            try:
                self._deliver(tracked)
                delivered = True
                failures.clear()
            except RefusedError as error:
                _log.warning("sync: %s; will try again", error)
                self._postpone(tracked, _RETRY_REFUSED)
            except SiemError as error:
                self._postpone(tracked, timedelta())  # Behind the others, in case this alert is the cause.
                failures.append(error)
                if len(failures) == _FAILURES_IN_A_ROW:
                    raise
        if failures and not delivered:
            raise failures[-1]
        return delivered

    def _deliver(self, tracked: Tracked) -> None:
        alert = next((each for each in self._connector.read([tracked.id]) if each.id == tracked.id), None)
        if alert is None:
            state: State | None = State.LEFT
        elif tracked.state == State.CLOSING:
            state = self._close(tracked, alert)
        else:
            state = self._reopen(tracked, alert)
        if state is None:
            return self._postpone(tracked, timedelta(seconds=SECONDS))
        with self._ledger.transaction() as transaction:
            # A verdict given meanwhile has changed the state, and so stands.
            tracking.move(transaction.connection, [tracked.key], state, since=[State(tracked.state)])
            if state is State.HELD:
                tracking.steer(transaction.connection, [tracked.key])
        return None

    def _close(self, tracked: Tracked, alert: Alert) -> State | None:
        """The state that follows, or None to look again later."""
        if alert.status is Status.CLOSED and not alert.closed_by_demur:
            return State.LEFT
        if alert.status is Status.TAKEN or alert.revision != tracked.revision:
            self._feedback.drop_earlier(self._puller.take([alert]))
            return None
        with self._ledger.reading() as connection:
            latest = tracking.load(connection, [tracked.key])[tracked.key]
            cases = tracking.cases_of(connection, [tracked.key])[tracked.key]
            current = [each for each in cases if each.current]
            assessed = [each for _, each in each_assessment(connection, [row.sequence for row in current])]
        if not (alert.whole and tracking.may_close(latest, cases)):
            return State.REOPENING if alert.whole or alert.closed_by_demur else State.LEFT
        if alert.status is Status.OPEN and not self._stands(tracked, alert, assessed):
            return State.REOPENING
        if not self._connector.close(alert, *self._why(current, assessed)):
            return None
        self._puller.counts["closed"] += 1
        return State.CLOSED

    def _stands(self, tracked: Tracked, alert: Alert, assessed: Sequence[Assessment]) -> bool:
        """A permit may be hours old. Since then an attack may have been confirmed, or a policy changed."""
        cleared = {each.case_id: each.findings for each in assessed if each.outcome is not Outcome.PERMIT}
        return self._puller.still_stands(Pulled(alert, tracked, self._puller.cases(alert)), cleared)

    def _reopen(self, tracked: Tracked, alert: Alert) -> State | None:
        if alert.status is Status.CLOSED and verdict_on(alert, self._puller.cases(alert)) is not None:
            return State.LEFT  # To reopen it would wipe out a person's verdict.
        why = tracked.recall or "the decision or verdict on which it was closed no longer stands"
        if not self._connector.reopen(alert, f"{REOPENED}: reopened, because {why}."):
            return None
        self._puller.counts["reopened"] += alert.status is Status.CLOSED
        # If it is untouched, the closure never went out.
        return State.HELD if alert.status is Status.OPEN else State.LEFT

    def _why(
        self, cases: Sequence[Row[*tuple[Any, ...]]], assessed: Sequence[Assessment]
    ) -> tuple[Ground, str]:
        permits = [each for each in assessed if each.outcome is Outcome.PERMIT]
        grounds = [ground for each in permits for ground in each.grounds]
        grounds += [
            f"{each.reviewer} gave the verdict {each.state}"
            for each in cases
            if each.outcome != Outcome.PERMIT
        ]
        approved = any(each.decision.approval for each in permits)
        approved |= any(each.state == Verdict.APPROVED for each in cases)
        shown = "; ".join(each[:_GROUND_WIDTH] for each in list(dict.fromkeys(grounds))[:_MOST_GROUNDS])
        site = self._puller.gate().settings.public_url
        where = f"{site}/review/cases/{cases[0].id}" if site else f"demur explain {cases[0].id}"
        return Ground.APPROVED if approved else Ground.ROUTINE, f"{CLOSED}: {shown}. See {where}"

    def _postpone(self, tracked: Tracked, wait: timedelta) -> None:
        with self._ledger.transaction() as transaction:
            unchanged = synced_alerts.update().filter_by(key=tracked.key, state=tracked.state)
            transaction.connection.execute(unchanged.values(due=stamp(datetime.now(UTC) + wait)))
