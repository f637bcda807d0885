"""A rule that one line can break, and how it is matched."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

from demur.core.findings import Code
from demur.kinds.changes.risks.languages import COMMENT, STRING, Language
from demur.kinds.changes.risks.sides import Hit, Line, Side

_LAYOUT = str.maketrans("", "", " \t\r\"',;")
_LINES_ABOVE = 5
_REACH = 300


@dataclass(frozen=True)
class Rule:
    code: Code
    what: str
    """`{}` stands for the pattern's first group, which must not be able to hold a secret."""
    languages: Language
    hints: str
    """Lower-case words, apart by `|`. A line with none is not searched, nor the pattern compiled."""
    pattern: str
    _: KW_ONLY
    near: tuple[str, ...] = ()
    """Each must match in the line or the few above it."""
    unless_near: str = ""
    in_strings: bool = False
    in_tests: bool = False

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def hits(self, side: Side) -> Iterator[Hit]:
        for line in side.containing(self.hints.split("|")):
            if (found := self._match(side, line)) and self._fits(side, line):
                what = self.what.format(*found.groups())
                # A minified file is one line, so only what stands by the match tells whether it is the same.
                nearby = side.uncommented(line)[max(found.start() - _REACH, 0) : found.end() + _REACH]
                yield Hit(self.code, what, line, nearby.translate(_LAYOUT))

    def _match(self, side: Side, line: Line) -> re.Match[str] | None:
        inert = (COMMENT,) if self.in_strings else (COMMENT, STRING)
        matches = self._compiled.finditer(line.text)
        return next((each for each in matches if side.mark_at(line, each.start()) not in inert), None)

    def _fits(self, side: Side, line: Line) -> bool:
        above = side.around(line, _LINES_ABOVE) if self.near or self.unless_near else ""
        excused = self.unless_near and re.search(self.unless_near, above)
        return not excused and all(re.search(pattern, above) for pattern in self.near)


def broken(rules: Iterable[Rule], side: Side) -> Iterator[Hit]:
    for rule in rules:
        if side.language in rule.languages and (rule.in_tests or not side.is_test):
            yield from rule.hits(side)
