"""Sorts more items than memory holds."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import msgspec

from demur.core.errors import DemurError

_Item = TypeVar("_Item")
_BATCH_BYTES = 16 << 20


class Sorter(Generic[_Item]):
    def __init__(self, scratch: sqlite3.Connection, form: Any) -> None:
        self._scratch, self._decode = scratch, msgspec.json.Decoder(form).decode
        scratch.executescript(
            "CREATE TABLE items (key, tie, item); CREATE INDEX keys ON items (key DESC, tie DESC)"
        )

    def add(self, keyed: Iterable[tuple[tuple[float, int], _Item]]) -> None:
        rows = [(*key, msgspec.json.encode(item)) for key, item in keyed]
        self._scratch.executemany("INSERT INTO items VALUES (?, ?, ?)", rows)

    def batches(self, size: int) -> Iterator[list[_Item]]:
        """By rising key. Of equal keys the last added comes first, so a falling run is exactly reversed."""
        batch, held = [], 0
        for (item,) in self._scratch.execute("SELECT item FROM items ORDER BY key, tie, rowid DESC"):
            batch.append(self._decode(item))
            if len(batch) >= size or (held := held + len(item)) > _BATCH_BYTES:
                yield batch
                batch, held = [], 0
        if batch:
            yield batch


@contextmanager
def sorter(form: Any) -> Iterator[Sorter[Any]]:
    """For items of this msgspec type. They are kept in a temporary file that has no name, so none is left behind."""
    scratch = sqlite3.connect("")
    try:
        yield Sorter(scratch, form)
    except sqlite3.Error as error:
        raise DemurError(f"cannot sort the input in a temporary file: {error}; see TMPDIR") from error
    finally:
        scratch.close()
