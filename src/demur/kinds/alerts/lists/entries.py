"""The entries of one list, kept so that a look-up costs the same among a million as among ten."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from demur.core.errors import ConfigurationError, InputError
from demur.files.reading.lists import Item, Title
from demur.files.text import one_line
from demur.kinds.alerts.lists.spelling import Span, shown

Key = str | int
"""A name, or an address's number."""

_EMPTY_ON_PURPOSE = "none"


class Entries:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Key, int] = {}
        self._spans: list[tuple[int, int, int, str]] = []
        self._starts: list[int] = []
        self._reach: list[tuple[int, int, int, str]] = []

    def __len__(self) -> int:
        return len(self.lines) + len(self._spans)

    def add(self, key: Key | Span, line: int, written: str = "") -> None:
        if not isinstance(key, tuple):
            self.lines.setdefault(key, line)
        elif key[0] == key[1]:
            self.lines.setdefault(key[0], line)
        else:
            self._spans.append((*key, line, written))

    def fill(self, items: Iterable[tuple[int, Item]], take: Callable[[int, Any], int]) -> None:
        """`take` adds an item's entries, and says how many rows that was. An export that failed has none."""
        rows = 0
        for line, item in items:
            try:
                on_purpose = isinstance(item, str) and item.lower() == _EMPTY_ON_PURPOSE
                taken = on_purpose or take(line, item)
                rows += 0 if isinstance(item, Title) else taken
            except InputError as error:
                if not isinstance(item, Title):
                    raise ConfigurationError(f"{self.path}, line {line}: {error}") from error
        if not rows:
            raise ConfigurationError(
                f"{self.path}: the list has no entries; if that is meant, write only the word {_EMPTY_ON_PURPOSE}"
            )
        # Of all that start at or before an address, only the one that reaches furthest need be tried.
        for each in sorted(self._spans):
            if not self._reach or each[1] > self._reach[-1][1]:
                self._starts.append(each[0])
                self._reach.append(each)

    def find(self, key: Key) -> str | None:
        """The entry and its place, for a finding."""
        if (line := self.lines.get(key)) is not None:
            return self.place(shown(key) if isinstance(key, int) else key, line)
        if isinstance(key, int) and (at := bisect_right(self._starts, key)):
            _, last, line, written = self._reach[at - 1]
            if key <= last:
                return self.place(written, line)
        return None

    def overlaps(self, other: "Entries") -> bool:
        pairs = (self, other), (other, self)
        return any(one.find(key) for one, two in pairs for key in chain(two.lines, two._starts))

    def place(self, entry: str, line: int) -> str:
        return f"{one_line(entry, 200)} ({one_line(self.path.name, 100)}, line {line})"
