"""One model behind a cache, time-outs, retries and caps. Nothing ever falls back to another model."""

import asyncio
import hashlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from demur.core.decision import Usage
from demur.core.findings import Code
from demur.judges.backends.cache import ReplyCache
from demur.judges.backends.requests import Backend, ModelError, Reply, Request
from demur.judges.backends.spending import Budget, Meter

T = TypeVar("T")

_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
_OUTAGE_AFTER = 20
_OUTAGE_SECONDS = 30.0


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
        if key in self._under_way:
            reply = await self._under_way[key]
            meter.add(Usage(cached_replies=1))
        elif (cached := self._cache.get(key)) is not None:
            reply = cached
            meter.add(Usage(cached_replies=1))
        else:
            self._under_way[key] = asyncio.create_task(self._call_with_retries(request, meter))
            try:
                reply = await self._under_way[key]
            finally:
                del self._under_way[key]
            answer = read(reply)
            self._cache.put(key, reply)
            return answer
        return read(reply)

    async def _call_with_retries(self, request: Request, meter: Meter) -> Reply:
        # The slot is kept through a pause, so that a struggling server gets fewer requests, not others.
        async with self._slots:
            if self._outage and time.monotonic() < self._outage[0]:
                raise ModelError(self._outage[1].code, self._outage[1].detail)
            attempt = 0
            while True:
                try:
                    return await self._call(request, meter)
                except ModelError as error:
                    backoff = _FIRST_PAUSE * 2**attempt * random.uniform(0.75, 1)  # noqa: S311
                    pause = min(backoff, _LONGEST_PAUSE) if error.retry_after is None else error.retry_after
                    if not error.transient or attempt >= self._limits.retries or pause > _LONGEST_PAUSE:
                        self._note_failure(error)
                        raise
                await asyncio.sleep(pause)
                attempt += 1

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


def _usage_of(reply: Reply) -> Usage:
    return Usage(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens, cost_usd=reply.cost)
