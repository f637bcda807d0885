"""Caches bounded by the size of what they hold, since an outsider chooses that size."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(dict[K, V]):
    """Computes what is missing, and starts afresh when the sizes of its keys pass `budget`."""

    def __init__(self, compute: Callable[[K], V], size: Callable[[K], int], budget: int) -> None:
        self._compute, self._size, self._budget = compute, size, budget
        self._used = 0

    def __missing__(self, key: K) -> V:
        size = self._size(key)
        if self._used + size > self._budget:
            self.clear()
            self._used = 0
        self._used += size
        value = self[key] = self._compute(key)
        return value
