"""Sorts a command's words into options and operands, and matches rules against them."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache


class Arguments:
    def __init__(self, words: Sequence[str], valued: frozenset[str], *, until: int | None = None) -> None:
        """With `until`, options end at the operand of that index, and `rest` holds all from there on."""
        self.options: list[tuple[str, str | None]] = []
        self.operands: list[str] = []
        self.leading: list[str] = []
        """The options before the first operand."""
        self.rest: list[str] = []
        self.subcommand: list[str] = []
        """The first operands, up to an option that may have taken the next one as its value."""
        remaining, ended, in_doubt = iter(words), False, False
        for word in remaining:
            if word == "--" and not ended:
                ended = True
                self.options.append((word, None))
            elif ended or word == "-" or not word.startswith("-"):
                if len(self.operands) == until:
                    self.rest = [word, *remaining]
                    break
                self.operands.append(word)
                self.subcommand += [word] * (not in_doubt)
            else:
                found = _options(word, valued)
                name, value = found[-1]
                if value is None and name in valued:
                    found[-1] = name, next(remaining, "")
                in_doubt = in_doubt or (found[-1][1] is None and bool(self.operands))
                self.options += found
                if not self.operands:
                    self.leading += [name for name, _ in found]
        self._names = {name for name, _ in self.options}

    def has(self, names: Iterable[str]) -> bool:
        """Long options count when abbreviated, as getopt and git allow."""
        short = [name for name in self._names if len(name) > 2 and name.startswith("--")]
        return any(name in self._names or name.startswith(tuple(short)) for name in names)

    def has_exactly(self, names: Iterable[str]) -> bool:
        return not self._names.isdisjoint(names)

    def values(self, names: frozenset[str]) -> list[str]:
        return [value for name, value in self.options if name in names and value is not None]

    def fit(self, rules: Iterable[str]) -> bool:
        return any(self._fits(rule) for rule in rules)

    def _fits(self, rule: str) -> bool:
        position, anywhere = 0, False
        for term, choices in _terms(rule):
            if term == "...":
                anywhere = True
            elif term == "$":
                if position < len(self.operands):
                    return False
            elif term.startswith("!"):
                if self.has_exactly(choices):
                    return False
            elif term.startswith("-"):
                if not self.has(choices):
                    return False
            else:
                for operand in self.operands[position : None if anywhere else position + 1]:
                    position += 1
                    if operand in choices or ("*" in term and any(fnmatchcase(operand, c) for c in choices)):
                        break
                else:
                    return False
                anywhere = False
        return True


def _options(word: str, valued: frozenset[str]) -> list[tuple[str, str | None]]:
    name, equals, value = word.partition("=")
    whole = (name, value if equals else None)
    if word.startswith("--") or (len(name) > 2 and name in valued):
        return [whole]
    # `-delete` may be one option or six, so it is kept both ways.
    found: list[tuple[str, str | None]] = [(name, None)] if len(name) > 2 else []
    for index, letter in enumerate(word[1:64], 2):
        if f"-{letter}" in valued:
            return [*found, (f"-{letter}", word[index:] or None)]
        found.append((f"-{letter}", None))
    return [*found, whole] if equals or len(word) > 64 else found


@cache
def _terms(rule: str) -> list[tuple[str, frozenset[str]]]:
    return [(term, frozenset(term.lstrip("!").split("|"))) for term in rule.split()]
