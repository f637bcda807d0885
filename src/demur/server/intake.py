"""Decides inline requests. Those that arrive together share one commit, which is what a decision mostly costs."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.errors import DemurError, InputError
from demur.gate.pipeline import Decide, Pipeline
from demur.server.idempotency import Attempt
from demur.store.ledger import Transaction
from demur.store.ledger.stored import assessment_at, sequence_of

_TOGETHER = 64
_IN_LINE = 128
"""Of one token's cases, where no model is asked: enough to fill one commit while another is made."""


@dataclass
class _Job:
    read: Callable[[], Case]
    attempt: Attempt | None
    answer: "asyncio.Future[Assessment]"
    result: Assessment | Exception | None = None


class Intake:
    def __init__(self, pipeline: Callable[[], Pipeline], threads: int) -> None:
        """`threads` matters only with models. They are slow and uneven, so then no case waits for another."""
        self._pipeline = pipeline
        self._threads, self._together = (threads, 1) if pipeline().models else (1, _TOGETHER)
        self._in_line = threads if pipeline().models else _IN_LINE
        self._turns = WeakValueDictionary[str, asyncio.Semaphore]()
        self._pool = ThreadPoolExecutor(self._threads, "demur-intake")
        self._waiting: list[_Job] = []
        self._busy = 0
        self._gathering = False

    async def assess(self, holder: str, read: Callable[[], Case], attempt: Attempt | None) -> Assessment:
        """Each token puts only a few cases in line, so that another's never waits behind its whole flood."""
        if (turns := self._turns.get(holder)) is None:
            turns = self._turns[holder] = asyncio.Semaphore(self._in_line)
        async with turns:
            job = _Job(read, attempt, asyncio.get_running_loop().create_future())
            self._waiting.append(job)
            self._start()
            return await job.answer

    def close(self) -> None:
        self._pool.shutdown()

    def _start(self) -> None:
        if self._waiting and self._busy < self._threads and not self._gathering:
            self._gathering = True
            self._gather(seen=0)

    def _gather(self, seen: int) -> None:
        """Requests that have already arrived join the group. It never waits for one that has not."""
        if seen < len(self._waiting) < self._together:
            asyncio.get_running_loop().call_soon(self._gather, len(self._waiting))
            return
        self._gathering = False
        jobs, self._waiting = self._waiting[: self._together], self._waiting[self._together :]
        self._busy += 1
        work = asyncio.get_running_loop().run_in_executor(
            self._pool, _decide_apart_on_failure, self._pipeline, jobs
        )
        work.add_done_callback(lambda done: self._answer(jobs, done.exception()))

    def _answer(self, jobs: Sequence[_Job], failure: BaseException | None) -> None:
        for job in jobs:
            if job.answer.cancelled():
                continue
            # After a failure the commit is in doubt, so no assessment of this group is given out.
            if isinstance(job.result, Assessment) and failure is None:
                job.answer.set_result(job.result)
            else:
                job.answer.set_exception(
                    job.result if isinstance(job.result, Exception) else failure or Exception
                )
        self._busy -= 1
        self._start()


def _decide_apart_on_failure(pipeline: Callable[[], Pipeline], jobs: Sequence[_Job]) -> None:
    """A case that trips a bug must not fail the callers who happened to share its commit."""
    try:
        _decide(pipeline, jobs)
    except DemurError:  # The ledger or the configuration, which is the same for all.
        raise
    except Exception:
        if len(jobs) == 1:
            raise
        for job in jobs:
            try:
                _decide(pipeline, [job])
            except Exception as error:
                job.result = error


def _decide(in_force: Callable[[], Pipeline], jobs: Sequence[_Job]) -> None:
    pipeline, fresh, cases = in_force(), [], []
    for job in jobs:
        job.result = None
        try:
            if job.attempt:
                with pipeline.ledger.reading() as connection:
                    if earlier := _earlier(job.attempt, connection):
                        job.result = earlier
                        continue
            cases.append(job.read())
            fresh.append(job)
        except Exception as error:  # One caller's bad record is no other caller's concern.
            job.result = error
    if in_force().reader is not pipeline.reader:  # The record must name the maps by which they were read.
        _decide(in_force, jobs)
        return
    if not fresh:
        return

    def record(transaction: Transaction, decide: Decide) -> None:
        plain = [place for place, job in enumerate(fresh) if job.attempt is None]
        for place, assessment in zip(plain, decide(plain), strict=True):
            fresh[place].result = assessment
        for place, job in enumerate(fresh):
            if job.attempt is None:
                continue
            try:  # Asked again under the lock, since a retry may have overtaken its original.
                job.result = _earlier(job.attempt, transaction.connection)
            except InputError as error:
                job.result = error
            if job.result is None:
                (job.result,) = decide([place])
                job.attempt.remember(transaction.connection, job.result.id)

    pipeline.assess_within(cases, record)


def _earlier(attempt: Attempt, connection: Connection) -> Assessment | None:
    earlier = attempt.earlier_result(connection)
    return assessment_at(connection, sequence_of(connection, earlier)).repeated() if earlier else None
