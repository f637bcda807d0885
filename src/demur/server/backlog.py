"""Decides stored batches in the server's own process, where there are no workers."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from demur.core.errors import safe_message
from demur.core.kind import Kind
from demur.gate.pipeline import Pipeline
from demur.server import batches
from demur.store.ledger import Ledger

RETRY_SECONDS = 10
PARTS_IN_A_TURN = 4

_log = logging.getLogger("demur")


class Backlog:
    def __init__(
        self, ledger: Ledger, pipeline: Callable[[Kind], Pipeline], stopping: threading.Event
    ) -> None:
        self._ledger, self._pipeline, self._stopping = ledger, pipeline, stopping
        self._positions: dict[str, int] = {}
        self._resting_until: dict[str, float] = {}
        self._last_worked: dict[str, float] = {}

    def step(self) -> bool:
        """Tokens take turns, and so do each one's batches: none waits for a larger one, or one that fails."""
        with self._ledger.reading() as connection:
            waiting = batches.running(connection)
            self._positions = {each.id: self._positions.get(each.id, 0) for each in waiting}
            ready = self._next_among(waiting)
            for each in ready:
                start = self._positions[each.id]
                self._positions[each.id] = batches.first_undecided(connection, each.id, start)
        for batch in ready:
            if self._stopping.is_set():
                break
            in_force, start = partial(self._pipeline, batch.kind), self._positions[batch.id]
            try:
                batches.work(in_force, batch.id, start, start + in_force().batch_size)
            except Exception as error:
                _log.warning("batch %s: %s; will keep trying", batch.id, safe_message(error))
                self._resting_until[batch.id] = time.monotonic() + RETRY_SECONDS
        return bool(ready)

    def _next_among(self, waiting: Sequence[batches.Batch]) -> list[batches.Batch]:
        now = time.monotonic()
        self._resting_until = {name: until for name, until in self._resting_until.items() if until > now}
        self._last_worked = {each.id: self._last_worked.get(each.id, 0) for each in waiting}
        turns = defaultdict[str, list[batches.Batch]](list)
        for batch in sorted(waiting, key=lambda each: self._last_worked[each.id]):
            if batch.id not in self._resting_until and len(turns[batch.owner]) < PARTS_IN_A_TURN:
                turns[batch.owner].append(batch)
                self._last_worked[batch.id] = now
        return [batch for turn in turns.values() for batch in turn]
