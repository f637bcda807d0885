"""One model behind a cache, time-outs, retries and caps. Nothing ever falls back to another model."""

import asyncio
import hashlib
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import msgspec
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential_jitter

from demur.core.decision import Usage
from demur.core.errors import ConfigurationError
from demur.core.findings import Code
from demur.judges.backends.requests import Backend, ModelError, Reply, Request
from demur.judges.backends.spending import Budget, Meter

_FORMAT = 2
T = TypeVar("T")

_LONGEST_PAUSE = 30.0
_BACKOFF = wait_exponential_jitter(multiplier=0.375, max=_LONGEST_PAUSE, jitter=0.125)
_OUTAGE_AFTER = 20
_OUTAGE_SECONDS = 30.0


class ReplyCache:
    """Valid replies, kept by a digest of the model and the exact request.

    Replies expire, since a name such as `jev-latest` moves to new models.
    A damaged entry or a full disk costs a call, and never a decision.
    """

    def __init__(self, folder: Path, lifetime: timedelta) -> None:
        self._lifetime = lifetime.total_seconds()
        path = folder / f"replies-{_FORMAT}.sqlite"
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, stored REAL, expires REAL, reply BLOB)"
            )
            self._database.execute("DELETE FROM replies WHERE expires <= ?", (time.time(),))
        except (OSError, sqlite3.Error) as error:
            raise ConfigurationError(
                f"cannot use the cache {path}, which is safe to delete: {error}"
            ) from error

    def get(self, key: bytes) -> Reply | None:
        # The lifetime may have been shortened since the reply was stored.
        query = "SELECT reply FROM replies WHERE key = ? AND expires > ? AND stored > ?"
        now = time.time()
        try:
            row = self._database.execute(query, (key, now, now - self._lifetime)).fetchone()
            return msgspec.json.decode(row[0], type=Reply) if row and self._lifetime else None
        except (sqlite3.Error, msgspec.DecodeError, UnicodeError):
            return None

    def put(self, key: bytes, reply: Reply) -> None:
        if self._lifetime:
            now = time.time()
            row = (key, now, now + self._lifetime, msgspec.json.encode(reply))
            with suppress(sqlite3.Error):
                self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)", row)

    def close(self) -> None:
        self._database.close()


@dataclass(frozen=True, kw_only=True)
class Limits:
    timeout: float | None
    retries: int
    concurrency: int


class Model:
    def __init__(self, backend: Backend, limits: Limits, cache: ReplyCache, budget: Budget) -> None:
        self.backend = backend
        self._limits, self._cache, self._budget = limits, cache, budget
        self._slots = asyncio.Semaphore(limits.concurrency)
        self._under_way: dict[bytes, asyncio.Task[Reply]] = {}
        self._failures_in_a_row = 0
        self._outage: tuple[float, ModelError] | None = None

    async def ask(self, request: Request, read: Callable[[Reply], T], meter: Meter) -> T:
        """Return what `read` makes of the reply. One that it rejects, with ModelError, is not cached."""
        # Keys are never sorted: the order of a question's options is part of the request.
        key = hashlib.sha256(msgspec.json.encode((self.backend.identity, request, meter.draw))).digest()
        earlier = await self._under_way[key] if key in self._under_way else self._cache.get(key)
        if earlier is not None:
            meter.add(Usage(cached_replies=1))
            return read(earlier)
        self._under_way[key] = asyncio.create_task(self._call_with_retries(request, meter))
        try:
            reply = await self._under_way[key]
        finally:
            del self._under_way[key]
        answer = read(reply)
        self._cache.put(key, reply)
        return answer

    async def _call_with_retries(self, request: Request, meter: Meter) -> Reply:
        # The slot is kept through a pause, so that a struggling server gets fewer requests, not others.
        async with self._slots:
            if self._outage and time.monotonic() < self._outage[0]:
                raise ModelError(self._outage[1].code, self._outage[1].detail)
            retrying = AsyncRetrying(
                retry=retry_if_exception(lambda error: isinstance(error, ModelError) and error.transient),
                wait=_pause,
                stop=lambda at: (
                    at.attempt_number > self._limits.retries or at.upcoming_sleep > _LONGEST_PAUSE
                ),
                reraise=True,
            )
            try:
                return await retrying(self._call, request, meter)
            except ModelError as error:
                self._note_failure(error)
                raise

    async def _call(self, request: Request, meter: Meter) -> Reply:
        def charge(usage: Usage) -> None:
            self._budget.add(usage)
            meter.add(usage)

        self._budget.require_room()
        charge(Usage(calls=1))
        try:
            async with asyncio.timeout(self._limits.timeout):
                reply = await self.backend.call(request)
        except TimeoutError:
            raise ModelError(Code.MODEL_TIMEOUT, f"no reply in {self._limits.timeout:g} s") from None
        except ModelError as error:
            if error.billed is not None:
                charge(_usage_of(error.billed))
            raise
        self._failures_in_a_row = 0
        charge(_usage_of(reply))
        return reply

    def _note_failure(self, error: ModelError) -> None:
        """Leave a dead server alone for a while, or a long run would wait out every call to it."""
        if error.transient or error.code is Code.MODEL_TIMEOUT:
            self._failures_in_a_row += 1
            if self._failures_in_a_row >= _OUTAGE_AFTER:
                self._outage = time.monotonic() + _OUTAGE_SECONDS, error


def _pause(attempt: RetryCallState) -> float:
    asked: float | None = getattr(attempt.outcome and attempt.outcome.exception(), "retry_after", None)
    return _BACKOFF(attempt) if asked is None else asked


def _usage_of(reply: Reply) -> Usage:
    return Usage(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens, cost_usd=reply.cost)
