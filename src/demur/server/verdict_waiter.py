"""Callers who wait for a verdict. However many they are, the database is asked once for all of them."""

import math
import threading
import time

import anyio
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from demur.core.errors import OverloadedError
from demur.server.review.types import WAITING
from demur.store.ledger import Ledger
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews

MAX_WAITING = 1024

_POLL_SECONDS = 0.25


class VerdictWaiter:
    """Used from the event loop alone."""

    def __init__(self, ledger: Ledger, stopping: threading.Event) -> None:
        self._ledger, self._stopping = ledger, stopping
        self._awaited: list[str] = []
        self._settled: set[str] = set()
        self._next_look = 0.0

    async def wait(self, assessment_id: str, seconds: float) -> None:
        """Until its review no longer waits, the time is up, or the service stops."""
        if len(self._awaited) >= MAX_WAITING:
            raise OverloadedError("too many callers are waiting for verdicts; try again")
        deadline = time.monotonic() + seconds
        self._awaited.append(assessment_id)
        self._settled.discard(assessment_id)  # A case can come to wait again.
        try:
            while not (assessment_id in self._settled or self._stopping.is_set()):
                if (left := deadline - time.monotonic()) <= 0:
                    return
                await anyio.sleep(min(left, _POLL_SECONDS))
                await self._look_if_due()
        finally:
            self._awaited.remove(assessment_id)

    async def _look_if_due(self) -> None:
        if (now := time.monotonic()) >= self._next_look:
            self._next_look = math.inf
            try:
                self._settled = await run_in_threadpool(self._settled_among, list(self._awaited))
            finally:
                self._next_look = now + _POLL_SECONDS / 2

    def _settled_among(self, assessment_ids: list[str]) -> set[str]:
        query = select(entries.c.id, reviews.c.state).join(reviews).where(entries.c.id.in_(assessment_ids))
        with self._ledger.reading() as connection:
            return {name for name, state in connection.execute(query) if state != WAITING}
