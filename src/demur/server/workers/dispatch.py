"""Reaches Temporal, and sees to it that every unfinished batch has a running workflow.

It goes by the database alone, and keeps asking. So it does not matter when the server died, how long
Temporal was away, or whether Temporal remembers anything.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy import select
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from demur.core.errors import ConfigurationError
from demur.server import batches
from demur.server.server_gate import ServerGate
from demur.server.workers.workflow import DecideBatch, Plan
from demur.store.ledger import Ledger
from demur.store.ledger.schema import identity

_PATIENCE_SECONDS = 20
# The most workers that one batch keeps busy, and so the most parts of it that a later batch waits for.
PARTS_AT_ONCE = 32

_ASK_AGAIN_SECONDS = 5


async def connect(address: str) -> Client:
    """The namespace, TLS and API key come from Temporal's own `TEMPORAL_*` variables or profile."""
    async with reaching(address):
        options = ClientConfig.load_client_connect_config()
        options["target_host"] = address
        return await Client.connect(**options)


@asynccontextmanager
async def reaching(address: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield
    except (RPCError, RuntimeError, ValueError, TimeoutError) as error:
        raise unusable(address, error) from error


def unusable(address: str, error: Exception) -> ConfigurationError:
    cause = " ".join(str(error).split())[:300] or "no answer"
    return ConfigurationError(f"cannot use Temporal at {address}: {cause}")


def task_queue(ledger: Ledger) -> str:
    """Named for the ledger, so that gates can share a namespace and never get each other's work."""
    with ledger.reading() as connection:
        return f"demur-{connection.execute(select(identity)).scalar_one()[:16]}"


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
            start = batches.first_undecided(connection, batch.id)
        pipeline = self._gate.pipeline(batch.kind)
        # Whether an action is permitted may depend on those before it. Alerts are decided in order too, and
        # only their slow judges gain by working ahead.
        in_turn = batch.kind.is_call or (
            batch.kind.is_event and not (pipeline.models or pipeline.history.precedent)
        )
        at_once = 1 if in_turn else PARTS_AT_ONCE
        asyncio.run(self._start(Plan(batch.id, start, batch.size, pipeline.batch_size, at_once)))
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
