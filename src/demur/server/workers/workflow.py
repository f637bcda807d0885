"""One batch, cut into parts. These records are all that Temporal ever sees of it.

Running workflows are replayed against this code, so a change to its steps needs a new workflow name.
"""

import asyncio
from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

DECIDE_PART = "demur.decide-part"
HEARTBEAT = timedelta(seconds=1)
LONGEST_PART = timedelta(hours=6)
# About six events a part, so a history stays far below the 10,240 at which Temporal starts to warn.
PARTS_IN_A_RUN = 500

_FOREVER = RetryPolicy(maximum_interval=timedelta(seconds=10))


@dataclass(frozen=True)
class Part:
    batch: str
    start: int
    stop: int


@dataclass(frozen=True)
class Plan:
    batch: str
    start: int
    stop: int
    part_size: int
    parts_at_once: int


@workflow.defn(name="demur.decide-batch.1", sandboxed=False)
class DecideBatch:
    @workflow.run
    async def run(self, plan: Plan) -> None:
        stop = min(plan.stop, plan.start + plan.part_size * PARTS_IN_A_RUN)
        starts = iter(range(plan.start, stop, plan.part_size))

        async def lane() -> None:
            for start in starts:
                await workflow.execute_activity(
                    DECIDE_PART,
                    Part(plan.batch, start, start + plan.part_size),
                    start_to_close_timeout=LONGEST_PART,
                    heartbeat_timeout=10 * HEARTBEAT,
                    retry_policy=_FOREVER,
                )

        await asyncio.gather(*(lane() for _ in range(plan.parts_at_once)))
        if stop < plan.stop:
            workflow.continue_as_new(replace(plan, start=stop))
