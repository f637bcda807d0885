"""Groups a stream of cases, since judging and recording are cheaper in bulk."""

import queue
import threading
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from demur.core.case import Case

BATCH_SIZE = 500
_BATCH_TEXT = 16 << 20
_Item = TypeVar("_Item")


def batches(cases: Iterable[Case | None], size: int = BATCH_SIZE) -> Iterator[list[Case]]:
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


def one_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """Yield each item only once the next has been made."""
    waiting = list(islice(items, 1))
    for item in items:
        yield waiting.pop()
        waiting.append(item)
    yield from waiting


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
