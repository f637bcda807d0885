"""Decides stored batches in the server's own process, where there are no workers."""

import logging
import threading
import time
from collections.abc import Callable

from demur.core.case import Kind
from demur.gate.pipeline import Pipeline
from demur.server import batches
from demur.server.errors import safe_message

RETRY_SECONDS = 10

_log = logging.getLogger("demur")


class Backlog:
    def __init__(self, pipeline: Callable[[Kind], Pipeline], stopping: threading.Event) -> None:
        self._pipeline, self._stopping = pipeline, stopping
        self._ledger = pipeline(Kind.ALERT).ledger
        self._positions: dict[str, int] = {}
        self._resting_until: dict[str, float] = {}

    def step(self) -> bool:
        """A part of each in turn, so that no batch waits for a larger one, or for one that keeps failing."""
        with self._ledger.reading() as connection:
            waiting = batches.running(connection)
            self._positions = {
                each.id: batches.first_undecided(connection, each.id, self._positions.get(each.id, 0)) or 0
                for each in waiting
            }
        now = time.monotonic()
        self._resting_until = {name: until for name, until in self._resting_until.items() if until > now}
        ready = [each for each in waiting if each.id not in self._resting_until]
        for batch in ready:
            if self._stopping.is_set():
                break
            pipeline, start = self._pipeline(batch.kind), self._positions[batch.id]
            try:
                batches.work(pipeline, batch.id, start, start + pipeline.batch_size)
            except Exception as error:
                _log.warning("batch %s: %s; will keep trying", batch.id, safe_message(error))
                self._resting_until[batch.id] = time.monotonic() + RETRY_SECONDS
        return bool(ready)
