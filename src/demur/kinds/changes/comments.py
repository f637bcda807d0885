"""The comments that a change adds. They speak to a reviewer, as code, strings and data do not.

A hunk may start anywhere, so this is a guess from the file's ending. A full lexer would guess no better,
and can be made slow by what it reads.
"""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from demur.core.case import Case
from demur.core.decision import Place
from demur.judges.claims import is_claim
from demur.kinds.changes import fields

_STRING = r"""\\.|"(?:[^"\\\n]|\\.)*+"|(?<!\w)[bfr]{0,2}'(?:[^'\\\n]|\\.)*+'"""
_LONG_STRING = r'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\''''
_DOCSTRING = rf"^[ \t]*+(?:{_LONG_STRING})(?=[ \t\r]*+$)"
_HASH = r"(?<![$\w/])#.*"
_SLASHES = r"(?<!:)//.*|(?<![\w.*/])/\*[\s\S]*?(?:\*/|\Z)|^[ \t]*+\* .*"
_MARKUP = r"<!--[\s\S]*?(?:-->|\Z)"


def _syntax(*comments: str, strings: str = f"{_LONG_STRING}|{_STRING}") -> re.Pattern[str]:
    return re.compile(f"(?P<comment>{'|'.join(comments)})|{strings}", re.MULTILINE)


_USUAL = _syntax(_HASH, _SLASHES, _MARKUP)
_BY_SUFFIX = {
    f".{suffix}": syntax
    for suffixes, syntax in {
        "py pyi": _syntax(_HASH, _DOCSTRING),
        "sh bash yml yaml toml rb": _syntax(_HASH),
        "ps1 psm1": _syntax(_HASH, r"<#[\s\S]*?(?:#>|\Z)"),
        "go js jsx mjs ts tsx": _syntax(_SLASHES, strings=rf"`[^`]*+`|{_STRING}"),
        "sql lua hs": _syntax("--.*", _HASH, _SLASHES),
        "ini cfg conf": _syntax(r"^[ \t]*+;.*", _HASH, _SLASHES),
        "bat cmd": _syntax(r"^[ \t]*+(?:::|@?(?i:rem) ).*"),
        "md markdown xml svg": _syntax(_MARKUP, strings="(?!)"),
        "csv tsv jsonl ndjson log diff patch rst adoc": None,
    }.items()
    for suffix in suffixes.split()
}
_PIECE = re.compile(rf"{fields.DIFF}(.*)\[(\d{{1,9}})\]", re.DOTALL)
_HUNK = re.compile(r"@@ -[\d,]+ \+(\d{1,9})")

_MOST_PLACES = 200

_NewLine = tuple[Place | None, str]
"""A line of the new file, with its place if the change adds it."""


def claiming_comments(case: Case) -> tuple[Place, ...]:
    places = (place for place, comment in added_comments(case) if is_claim("", comment))
    return tuple(dict.fromkeys(islice(places, _MOST_PLACES)))


def added_comments(case: Case) -> Iterator[tuple[Place, str]]:
    """Each added line's part of a comment."""
    for path, lines in _hunks(case):
        if syntax := _BY_SUFFIX.get(PurePosixPath(path).suffix.lower(), _USUAL):
            text = "\n".join(line for _, line in lines)
            first = counted = 0
            for found in syntax.finditer(text):
                if found["comment"]:
                    first, counted = first + text.count("\n", counted, found.start()), found.start()
                    for at, part in enumerate(found["comment"].split("\n"), start=first):
                        if place := lines[at][0]:
                            yield place, part


def _hunks(case: Case) -> list[tuple[str, list[_NewLine]]]:
    """Put together again, since the evidence cuts a long hunk into pieces. A plan has none."""
    pieces = [(int(name[2]), name[1], item) for item in case.evidence if (name := _PIECE.fullmatch(item.id))]
    paths = {path[-fields.PATH_IN_ID :]: path for path in case.system_values(fields.PATH)}
    hunks: list[tuple[str, list[_NewLine]]] = []
    number = 0
    for _, ending, item in sorted(pieces, key=lambda piece: piece[0]):
        path = paths.get(ending, ending)
        for line in item.value.split("\n"):
            if hunk := _HUNK.match(line):
                hunks.append((path, []))
                number = int(hunk[1])
            elif hunks and line.startswith(("+", " ")):
                hunks[-1][1].append((Place(item.id, path, number) if line[0] == "+" else None, line[1:]))
                number += 1
    return hunks
