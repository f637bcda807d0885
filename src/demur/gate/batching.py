"""Takes a stream of cases through the gate in batches, since judging and recording are cheaper in bulk."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import starmap

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.gate.pipeline import Pipeline
from demur.kinds.memory import Finish

_BATCH_TEXT = 16 << 20
# Each commit rewrites much of a long ledger's indexes, so cases that need no waiting for go in large batches.
_AT_HAND = 2000


def assess_all(
    gate: Callable[[], Pipeline], cases: Iterable[Case | None], *, at_hand: bool = False
) -> Iterator[list[Assessment]]:
    """Batch after batch, each by the judge then in force. `at_hand` reads one batch ahead."""
    first = gate()
    waiting: list[tuple[Pipeline, list[Case], Finish | None]] = []
    for batch in batches(cases, _AT_HAND if at_hand and not first.models else first.batch_size):
        pipeline = gate()
        waiting.append((pipeline, batch, pipeline.memory.ahead(batch) if at_hand else None))
        if len(waiting) > at_hand:
            yield Pipeline.assess(*waiting.pop(0))
    yield from starmap(Pipeline.assess, waiting)


def batches(cases: Iterable[Case | None], size: int = 500) -> Iterator[list[Case]]:
    """None marks a pause in the stream, and ends the batch."""
    batch: list[Case] = []
    text = 0
    for case in cases:
        if case is not None:
            batch.append(case)
            text += sum([len(item.value) for item in case.evidence])
        if batch and (case is None or len(batch) >= size or text > _BATCH_TEXT):
            yield batch
            batch, text = [], 0
    if batch:
        yield batch


def with_pauses(cases: Iterable[Case], patience: float = 0.1) -> Iterator[Case | None]:
    """Yield None whenever the source keeps us waiting, so that `tail -f` gets its answers."""
    arrivals: queue.Queue[Case | BaseException] = queue.Queue(maxsize=64)

    def pump() -> None:
        try:
            for case in cases:
                arrivals.put(case)
            arrivals.put(StopIteration())
        except BaseException as error:
            arrivals.put(error)

    threading.Thread(target=pump, daemon=True).start()
    while True:
        try:
            arrival = arrivals.get(timeout=patience)
        except queue.Empty:
            yield None
            arrival = arrivals.get()
        if isinstance(arrival, StopIteration):
            return
        if isinstance(arrival, BaseException):
            raise arrival
        yield arrival
