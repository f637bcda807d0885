"""Takes a stream of cases through the gate in batches, since judging and recording are cheaper in bulk."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate, chain, count, islice, zip_longest
from math import inf
from operator import lt
from typing import TypeVar

from msgspec import Struct

from demur.core.assessment import Assessment
from demur.core.case import Case, Severity
from demur.core.opinion import Evaluation
from demur.files.forking import in_second_process
from demur.files.sorting import sorter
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
    are_events = first.settings.kind.is_event
    forks = len(head) == _WORTH_A_PROCESS and are_events and not first.models
    judge = first.memory.early_judge() if forks else None

    def assess(batch: _Prepared) -> Iterator[list[Assessment]]:
        if first.models:
            return assess_all(gate, batch.cases)
        return iter([gate().assess(batch.cases, Early(judge, batch.evaluations) if judge else None)])

    prepared = _prepared(chain(head, items), judge)
    with closing(in_second_process(prepared, _Prepared | Remark) if forks else prepared) as arrivals:
        for each in arrivals:
            if isinstance(each, Remark):
                yield each
            elif are_events and _is_out_of_order(each.cases):
                if len(each.cases) == _AT_HAND:
                    yield Remark("the alerts are not oldest first, so results follow once all are decided")
                yield from _oldest_first(chain([each], arrivals), assess)
            else:
                yield from assess(each)


def _prepared(
    items: Iterable[Case | Remark], judge: BatchJudge | None
) -> Generator[_Prepared | Remark, None, None]:
    for each in batches(items, _AT_HAND):
        yield (
            each
            if isinstance(each, Remark)
            else _Prepared(each, evaluations_by(judge, each) if judge else [])
        )


def _is_out_of_order(cases: Sequence[Case]) -> bool:
    """Whether most come after a later one. Any stream has a few that are late."""
    times = [time for case in cases if (time := case.time)]
    return 2 * sum(map(lt, times, accumulate(times, max))) >= max(len(times), 1)


def _oldest_first(
    arrivals: Iterable[_Prepared | Remark], assess: Callable[[_Prepared], Iterable[list[Assessment]]]
) -> Iterator[list[Assessment] | Remark]:
    """Decides in the order of the events, and delivers in that of the input.

    Many exports run newest first. An intruder's next steps would then close before the alert that holds them.
    """
    with sorter(tuple[int, Case, Evaluation | None]) as by_time, sorter(Assessment) as by_place:
        numbers = count()
        for each in arrivals:
            if isinstance(each, Remark):
                yield each
            else:
                pairs = zip_longest(each.cases, each.evaluations)
                by_time.add((_turn(case), (next(numbers), case, evaluation)) for case, evaluation in pairs)
        for rows in by_time.batches(_AT_HAND):
            places, cases, evaluations = map(list, zip(*rows, strict=True))
            assessments = chain.from_iterable(assess(_Prepared(cases, evaluations)))
            by_place.add(((place, 0), each) for place, each in zip(places, assessments, strict=True))
        yield from by_place.batches(_AT_HAND)


def _turn(case: Case) -> tuple[float, int]:
    """A doubtful time may bring a serious alert forward, to hold others. It takes no other out of a hold."""
    if case.severity >= Severity.HIGH:
        return case.time.timestamp() if case.time else -inf, -case.severity
    return time.timestamp() if (time := case.certain_time) else inf, -case.severity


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
