"""An episode's steps: all of them weighed, each recorded once, and the latest kept at hand for judges."""

import threading
from collections import deque
from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

from demur.core.assessment import Assessment
from demur.core.errors import InputError
from demur.integrations.values import as_json
from demur.kinds.actions.calls import Excerpt, Step
from demur.kinds.actions.lookups import Lookups
from demur.kinds.actions.steps import spelt_out

RECENT_CHARACTERS = 64_000
"""Of names and values. It leaves a model judge room for the call."""
MOST_CHARACTERS = 1_000_000
"""Of the new steps that go with one call. With the recent ones, they stay inside the reader's limits."""

_LEFT_OUT = Step(result="(a result that was too large, or not data, is left out)")
_LONGEST_NUMBER = 10**9


class _Entry(NamedTuple):
    number: int
    step: Step
    size: int


class Excerpts(NamedTuple):
    new: Excerpt
    """The steps that the ledger lacks."""
    recent: Excerpt
    """Those, and the latest."""


class Journal:
    """Safe to share between threads.

    Steps are kept or left out whole. A cut result could name `a@b.co` where it said `a@b.com`, and a result
    without its arguments could pass for one that no outsider had keyed.
    """

    def __init__(self) -> None:
        self._lookups = Lookups()
        self._count = 0
        self._unrecorded: deque[_Entry] = deque()
        self._recent: deque[_Entry] = deque()
        self._recent_size = 0
        self._previous = ""
        self._lent: dict[str, Excerpts] = {}
        self._lock, self._recording = threading.Lock(), threading.Lock()

    def add(self, tool: str, arguments: dict[str, Any], result: object) -> None:
        step, size = _sized(tool, arguments, result)
        with self._lock:
            entry = _Entry(self._count, step, size)
            self._count += 1
            self._lookups.add(entry.number, step)
            self._unrecorded.append(entry)
            self._lent.clear()
            if size <= RECENT_CHARACTERS:
                self._recent.append(entry)
                self._recent_size += size
            while self._recent_size > RECENT_CHARACTERS:
                self._recent_size -= self._recent.popleft().size

    def lend(self, key: str, assess: Callable[[Excerpts], Assessment]) -> Assessment:
        """`assess` records one of the excerpts. A retry, which has the same `key`, is lent the same ones."""
        # Calls that are made together would each record the same steps, so the first goes alone.
        with self._recording:
            if self._unrecorded:
                return self._lend(key, assess)
        return self._lend(key, assess)

    def _lend(self, key: str, assess: Callable[[Excerpts], Assessment]) -> Assessment:
        with self._lock:
            excerpts = self._lent.get(key) or self._excerpts()
            if key:
                self._lent[key] = excerpts
        assessment = assess(excerpts)
        with self._lock:
            while self._unrecorded and self._unrecorded[0].number in excerpts.new.steps:
                self._unrecorded.popleft()
                self._previous = assessment.id
        return assessment

    def _excerpts(self) -> Excerpts:
        totals = accumulate(each.size for each in self._unrecorded)
        fitting = (
            each for each, total in zip(self._unrecorded, totals, strict=True) if total <= MOST_CHARACTERS
        )
        new = {each.number: each.step for each in fitting}
        recent = {each.number: each.step for each in self._recent}
        both, unseen = dict(sorted((new | recent).items())), new.keys() - recent.keys()
        return Excerpts(*(Excerpt(steps, self._lookups, self._previous, unseen) for steps in (new, both)))


def _sized(tool: str, arguments: dict[str, Any], result: object) -> tuple[Step, int]:
    try:
        step = Step(tool=tool, arguments=arguments, result=as_json(result))
        if (size := _size(step)) <= MOST_CHARACTERS:
            return step, size
    except InputError:
        pass
    return _LEFT_OUT, _size(_LEFT_OUT)


def _size(step: Step) -> int:
    # Empty values have no field, but are still walked.
    return sum(map(len, spelt_out({_LONGEST_NUMBER: step}))) + len(repr(step))
