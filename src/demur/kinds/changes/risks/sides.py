"""One side of a file's diff: the lines that it adds, or those that it removes."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from demur.core.findings import Code
from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.risks.languages import Language, is_test, language_of, masked

_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")


class Line(NamedTuple):
    number: int
    text: str
    place: int
    """Its number in the new file, or that of the line which now stands where it stood."""


class Hit(NamedTuple):
    code: Code
    what: str
    line: Line
    identity: str
    """A hit on the other side with the same identity cancels this one. Never shown: it may be a secret."""


class Side:
    """The costly views are made only when a cheap search has found something."""

    def __init__(self, path: str, changed: list[Line], shown: dict[int, str], whole: str | None) -> None:
        self.path, self.changed = path, changed
        self._shown, self._whole = shown, whole
        self.name = path.lower().rpartition("/")[2]
        self.language = language_of(path, whole[:80].partition("\n")[0] if whole else shown.get(1, ""))
        self.is_test = self.language not in Language.DOCUMENT and is_test(path)
        self.lowered = "\n".join([line.text for line in changed]).lower()

    @cached_property
    def known(self) -> dict[int, str]:
        """Every line that can be seen, changed or not, in order."""
        whole = dict(enumerate(self._whole.split("\n"), 1)) if self._whole else {}
        return whole | self._shown if whole.keys() >= self._shown.keys() else self._shown

    def containing(self, words: Iterable[str]) -> Iterator[Line]:
        """The changed lines that hold one of these lower-case words."""
        found: set[int] = set()
        for word in words:
            index = counted = 0
            while (at := self.lowered.find(word, counted)) >= 0:
                index += self.lowered.count("\n", counted, at)
                found.add(index)
                if (counted := self.lowered.find("\n", at)) < 0:
                    break
        return (self.changed[index] for index in sorted(found))

    def around(self, line: Line, above: int, below: int = 0) -> str:
        numbers = range(line.number - above, line.number + below + 1)
        return "\n".join(
            self.known.get(each, "")[: None if each == line.number else 2000] for each in numbers
        )

    def mark_at(self, line: Line, column: int) -> str:
        """COMMENT, STRING, or the character itself."""
        return self._masked[line.number][column : column + 1]

    def uncommented(self, line: Line) -> str:
        return line.text[: len(self._masked[line.number].rstrip("\x01"))]

    @cached_property
    def _masked(self) -> dict[int, str]:
        lines: dict[int, str] = {}
        for _, run in groupby(enumerate(self.known), lambda pair: pair[1] - pair[0]):
            numbers = [number for _, number in run]
            text = "\n".join([self.known[number] for number in numbers])
            marks = masked(text, self.language, from_the_top=numbers[0] == 1)
            lines.update(zip(numbers, marks.split("\n"), strict=True))
        return lines


def sides_of(file: FileChange) -> tuple[Side, Side]:
    """The old, then the new."""
    removed, added = [], []
    old_lines, new_lines = {}, {}
    old = new = 0
    for line in file.lines:
        sign, text = line[0], line[1:]
        if sign == "@" and (hunk := _HUNK.match(line)):
            old, new = int(hunk[1]), int(hunk[2])
        elif sign == "+":
            added.append(Line(new, text, new))
        elif sign == "-":
            removed.append(Line(old, text, max(new, 1)))
        if sign in " -":
            old_lines[old], old = text, old + 1
        if sign in " +":
            new_lines[new], new = text, new + 1
    sides = (
        Side(file.old_path or file.path, removed, old_lines, file.before),
        Side(file.path, added, new_lines, file.after),
    )
    if file.before and file.after and any(map(_changes_a_fence, sides)):
        return _as_all_changed(sides[0]), _as_all_changed(sides[1])
    return sides


def _changes_a_fence(side: Side) -> bool:
    """That can bring a quoted script to life without touching its line."""
    return side.language is Language.MARKDOWN and ("```" in side.lowered or "~~~" in side.lowered)


def _as_all_changed(side: Side) -> Side:
    return Side(side.path, [Line(at, text, at) for at, text in side.known.items()], side.known, None)
