"""Takes a stream of cases through the gate in batches, since judging and recording are cheaper in bulk."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import TypeVar

from msgspec import Struct

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.opinion import Evaluation
from demur.files.forking import in_second_process
from demur.gate.pipeline import Pipeline
from demur.judges.from_history import BatchJudge
from demur.kinds.memory import Early, evaluations_by

_BATCH_TEXT = 16 << 20
# Each commit rewrites much of a long ledger's indexes, so cases that need no waiting for go in large batches.
_AT_HAND = 2000
_WORTH_A_PROCESS = 300

_Other = TypeVar("_Other")


class Remark(Struct, frozen=True, tag=True):
    """What the user must be told about the input. It keeps its place among the cases."""

    text: str
    unreadable: bool = False


class _Prepared(Struct, frozen=True, tag=True):
    cases: list[Case]
    evaluations: list[Evaluation]


def assess_all(gate: Callable[[], Pipeline], cases: Iterable[Case | None]) -> Iterator[list[Assessment]]:
    """Batch after batch, each by the judge then in force."""
    for batch in batches(cases, gate().batch_size):
        yield gate().assess(batch)


def assess_at_hand(
    gate: Callable[[], Pipeline], items: Iterator[Case | Remark]
) -> Generator[list[Assessment] | Remark, None, None]:
    """The same for files. A second process reads a long run of alerts, and asks the routine judge about them."""
    first, head = gate(), list(islice(items, _WORTH_A_PROCESS))
    forks = len(head) == _WORTH_A_PROCESS and first.settings.kind.is_event and not first.models
    judge = first.memory.early_judge() if forks else None
    prepared = _prepared(chain(head, items), first.batch_size if first.models else _AT_HAND, judge)
    with closing(in_second_process(prepared, _Prepared | Remark) if forks else prepared) as arrivals:
        for each in arrivals:
            if isinstance(each, Remark):
                yield each
            else:
                yield gate().assess(each.cases, Early(judge, each.evaluations) if judge else None)


def _prepared(
    items: Iterable[Case | Remark], size: int, judge: BatchJudge | None
) -> Generator[_Prepared | Remark, None, None]:
    for each in batches(items, size):
        yield (
            each
            if isinstance(each, Remark)
            else _Prepared(each, evaluations_by(judge, each) if judge else [])
        )


def batches(items: Iterable[Case | _Other | None], size: int = 500) -> Iterator[list[Case] | _Other]:
    """None marks a pause in the stream, and ends the batch. Anything else that is no case is passed on at once."""
    batch: list[Case] = []
    text = 0
    for item in items:
        if isinstance(item, Case):
            batch.append(item)
            text += sum([len(each.value) for each in item.evidence])
        elif item is not None:
            yield item
        if batch and (item is None or len(batch) >= size or text > _BATCH_TEXT):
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
