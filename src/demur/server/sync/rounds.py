"""One round of `demur sync`: read the alerts, read the verdicts, and only then close anything."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec.structs import replace

from demur.core.errors import ConfigurationError, safe_message
from demur.files.home import open_home
from demur.gate.pipeline import Pipeline
from demur.server.review.service import ReviewService
from demur.server.sync import marks, tracking
from demur.server.sync.delivery import Delivery
from demur.server.sync.feedback import Feedback
from demur.server.sync.marks import Cursor, Health, Mark
from demur.server.sync.pulling import Puller
from demur.server.sync.tracking import State
from demur.settings import Settings
from demur.siem.interface import Alert, SiemError
from demur.siem.products import connect

_PAGE = 500

_log = logging.getLogger("demur")


def named_siem(settings: Settings) -> str:
    if not settings.siem:
        raise ConfigurationError("name the SIEM, as in --siem elastic:https://kibana.example.com:5601")
    if not settings.kind.is_event:
        raise ConfigurationError(f"a SIEM has alerts, and the settings name {settings.kind}s")
    if settings.close and settings.shadow:
        raise ConfigurationError("--close and --shadow contradict each other; drop one")
    return marks.siem_key(settings.siem)


def folder_of(settings: Settings) -> Path:
    folder = open_home(settings.home) / "siem" / named_siem(settings)
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


@contextmanager
def alone(settings: Settings, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Processes that share a home take turns. The system frees the lock of one that is killed."""
    lock = FileLock(folder_of(settings) / "lock")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            _tell_of_turns(lock.lock_file)
            waiting()
    try:
        yield
    finally:
        lock.release()


@cache
def _tell_of_turns(lock_file: str) -> None:
    """Once, since servers that share a home wait for each other all day."""
    _log.warning("sync: waiting for another demur that is syncing with this SIEM; they take turns")


class Sync:
    def __init__(
        self, gate: Callable[[], Pipeline], reviews: ReviewService, stopping: threading.Event
    ) -> None:
        self._settings, self.ledger = settings, ledger = gate().settings, gate().ledger
        self.siem = named_siem(settings)
        self._connector = connector = connect(settings, stopping)
        self._reviews, self._stopping = reviews, stopping
        self._puller = Puller(self.siem, connector, gate, closing=settings.close)
        self._feedback = Feedback(self._puller, reviews)
        self._delivery = Delivery(self._puller, self._feedback, stopping)
        self._open, self._closed, self._history = (
            Mark(ledger, self.siem, name, Cursor) for name in ("open", "closed", "history")
        )
        self._health = Mark(ledger, self.siem, "health", Health)

    @property
    def counts(self) -> Counter[str]:
        """What this process has done."""
        return self._puller.counts

    def health(self) -> Health:
        return self._health.get() or Health()

    def owed(self) -> dict[State, int]:
        with self.ledger.reading() as connection:
            owed = tracking.count_owed(connection, self.siem)
        return owed if self._settings.close else owed | {State.CLOSING: 0}

    def step(self) -> bool:
        """One round. Says whether another should follow at once."""
        with self._turn():
            try:
                more = self._round()
            except Exception as error:
                if not self._stopping.is_set():
                    self._health.set(replace(self.health(), problem=safe_message(error)))
                raise
            self._health.set(Health(succeeded=datetime.now(UTC)))
        return more

    def reopen(self) -> bool:
        with self._turn():
            return self._delivery.run(State.REOPENING)

    def close(self) -> None:
        self._connector.disconnect()

    def _round(self) -> bool:
        reopened = False
        # First, since nothing that fails later is a reason to keep an alert closed. It is tried again below.
        with suppress(SiemError):
            reopened = self._delivery.run(State.REOPENING)
        now = datetime.now(UTC)
        earliest, closing = now - timedelta(days=self._settings.history_days), self._settings.close
        if (verdicts := self._closed.get()) is None:
            learned = history.swept if (history := self._history.get()) else now
            # An attack that was confirmed just before the first round must still hold its host.
            start = learned - timedelta(hours=self._settings.hold_hours)
            self._closed.set(verdicts := replace(Cursor.at(start), learned=learned))
        alerts = self._open.get() or Cursor.at(earliest)
        if closing and not alerts.closing:  # What shadow mode would have closed may still be open.
            alerts = replace(alerts, resume=max(alerts.start, earliest))
        for page in self._in_parts(
            marks.pages(self._open, replace(alerts, closing=closing), self._connector.open_since)
        ):
            self._take(page)
            self._feedback.retract(page)
        for page in self._in_parts(marks.pages(self._closed, verdicts, self._connector.closed_since)):
            self._take(news := self._feedback.news(page, verdicts.learned))
            self._feedback.take(news)
        self._catch_up()
        reopened |= self._delivery.run(State.REOPENING)
        # The next round shows whether an alert grew just as it was closed.
        return (closing and self._delivery.run(State.CLOSING)) or reopened

    def _take(self, page: Sequence[Alert]) -> None:
        again = self._puller.take(page)
        self._catch_up()
        self._feedback.drop_earlier(again)

    def _in_parts(self, pages: Iterator[Sequence[Alert]]) -> Iterator[Sequence[Alert]]:
        for page in pages:
            for start in range(0, len(page), _PAGE):
                self._go_on()
                yield page[start : start + _PAGE]

    def _catch_up(self) -> None:
        while self._reviews.follow():
            self._go_on()

    def _go_on(self) -> None:
        if self._stopping.is_set():
            raise SiemError("stopped")

    def _turn(self) -> AbstractContextManager[None]:
        return alone(self._settings, self._go_on)
