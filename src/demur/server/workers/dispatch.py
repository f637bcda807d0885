"""The server's side: sees to it that every unfinished batch has a running workflow.

It goes by the database alone, and keeps asking. So it does not matter when the server died, how long
Temporal was away, or whether Temporal remembers anything.
"""

import asyncio
import time

from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy

from demur.server import batches
from demur.server.server_gate import ServerGate
from demur.server.workers.connection import connect, reaching, task_queue
from demur.server.workers.workflow import DecideBatch, Plan

# The most workers that one batch keeps busy, and so the most parts of it that a later batch waits for.
PARTS_AT_ONCE = 32

_ASK_AGAIN_SECONDS = 5


class Dispatcher:
    def __init__(self, gate: ServerGate, address: str) -> None:
        self._gate, self._address, self._queue = gate, address, task_queue(gate.ledger)
        self._client: Client | None = None
        self._due: dict[str, float] = {}

    def step(self) -> bool:
        """Starts the workflow of one batch, unless it is running."""
        with self._gate.ledger.reading() as connection:
            waiting = batches.running(connection)
            self._due = {each.id: self._due.get(each.id, 0) for each in waiting}
            batch = min(waiting, key=lambda each: self._due[each.id], default=None)
            if batch is None or self._due[batch.id] > time.monotonic():
                return False
            start = batches.first_undecided(connection, batch.id) or 0
        # Whether an action is permitted may depend on those before it.
        at_once = 1 if batch.kind.is_call else PARTS_AT_ONCE
        part_size = self._gate.pipeline(batch.kind).batch_size
        asyncio.run(self._start(Plan(batch.id, start, batch.size, part_size, at_once)))
        self._due[batch.id] = time.monotonic() + _ASK_AGAIN_SECONDS
        return True

    async def _start(self, plan: Plan) -> None:
        self._client = self._client or await connect(self._address)
        async with reaching(self._address):
            await self._client.start_workflow(
                DecideBatch.run,
                plan,
                id=f"demur-batch-{plan.batch}",
                task_queue=self._queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )
