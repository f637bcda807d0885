"""The worker's side: decides one part at a time, for as long as it would judge as the server does."""

import asyncio
import logging
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from demur.core.errors import ConfigurationError, LedgerError, NotFoundError, UnavailableError, safe_message
from demur.core.kind import Kind
from demur.gate.pipeline import Pipeline
from demur.server import batches
from demur.server.server_gate import ServerGate
from demur.server.workers.dispatch import connect, task_queue, unusable
from demur.server.workers.worker_config import WorkerConfig
from demur.server.workers.workflow import DECIDE_PART, HEARTBEAT, LONGEST_PART, DecideBatch, Part

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM

_log = logging.getLogger("demur")


class BatchWorker:
    def __init__(self, gate: ServerGate, address: str) -> None:
        self._gate, self._address = gate, address
        self._config, self._queue = WorkerConfig(gate), task_queue(gate.ledger)
        # Temporal may give up on a part that is still being judged; the next then waits its turn.
        self._thread = ThreadPoolExecutor(1)
        self._stopping = asyncio.Event()
        self._agrees = False
        self._last_said = ""

    async def run(self) -> None:
        """Until interrupted or terminated, and then until the part in hand is recorded."""
        client = await connect(self._address)
        for each in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(each, self._stop)
        with self._thread:
            while not self._stopping.is_set():
                if await self._compare_config():
                    await self._take_parts(client)
                await self._pause()

    @activity.defn(name=DECIDE_PART)
    async def decide_part(self, part: Part) -> None:
        deciding = asyncio.get_running_loop().run_in_executor(self._thread, self._attempt, part)
        while not deciding.done():
            activity.heartbeat()
            await asyncio.wait([deciding], timeout=HEARTBEAT.total_seconds())
        if failure := deciding.result():
            raise ApplicationError("see the worker's log", type=failure)

    async def _take_parts(self, client: Client) -> None:
        worker = Worker(
            client,
            task_queue=self._queue,
            workflows=[DecideBatch],
            activities=[self.decide_part],
            max_concurrent_activities=1,
            max_heartbeat_throttle_interval=HEARTBEAT,
            # How long a batch waits for a dead worker that had its workflow in memory.
            sticky_queue_schedule_to_start_timeout=2 * HEARTBEAT,
            graceful_shutdown_timeout=LONGEST_PART,
        )
        running = asyncio.create_task(worker.run())
        self._say(f"taking batches from {self._address}, on the task queue {self._queue}")
        while not (running.done() or self._stopping.is_set()) and await self._compare_config():
            await self._pause()
        await worker.shutdown()
        try:
            await running
        except RuntimeError as error:
            raise unusable(self._address, error) from error

    def _attempt(self, part: Part) -> str | None:
        """Only a failure's class may reach Temporal, since its message might quote evidence."""
        try:
            self._decide(part)
        except Exception as error:
            self._say(f"batch {part.batch}: {safe_message(error)}; the part will be tried again")
            return type(error).__name__
        return None

    def _decide(self, part: Part) -> None:
        try:
            with self._gate.ledger.reading() as connection:
                kind = batches.get(connection, part.batch).kind
        except NotFoundError:  # The database was restored to a time before this batch.
            return
        batches.work(partial(self._agreed_pipeline, kind), part.batch, part.start, part.stop)

    def _agreed_pipeline(self, kind: Kind) -> Pipeline:
        """If this raises, Temporal gives the part to a worker again, which goes on to any that were set aside."""
        if self._stopping.is_set():
            raise UnavailableError("this worker is stopping")
        pipeline = self._gate.pipeline(kind)
        self._config.require_agreement(about_actions=kind.is_call)
        if pipeline is not self._gate.pipeline(kind):
            raise ConfigurationError("a file was reloaded while this worker was compared with the server")
        return pipeline

    async def _compare_config(self) -> bool:
        """While the database is away, the last answer stands."""
        try:
            with suppress(LedgerError):
                await asyncio.to_thread(self._config.require_agreement)
                self._agrees = True
        except ConfigurationError as error:
            self._agrees = False
            self._say(f"{error}; taking no batches until that changes")
        return self._agrees

    async def _pause(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), 1)

    def _stop(self) -> None:
        self._say("stopping once the part in hand is recorded; a second signal stops at once")
        self._stopping.set()
        for each in _STOP_SIGNALS:
            signal.signal(each, signal.SIG_DFL)

    def _say(self, news: str) -> None:
        if news != self._last_said:
            _log.warning("%s", news)
        self._last_said = news
