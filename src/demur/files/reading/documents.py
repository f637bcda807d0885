"""Splits a file into documents, each with the line it starts on."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeVar

from demur.core.errors import InputError
from demur.files import tables
from demur.files.reading.containers import Rewound, choose_header, recognise
from demur.files.reading.fields import MAX_RECORD, TOO_LARGE, Fields, check_size, encodable
from demur.files.reading.json_stream import json_objects
from demur.files.reading.sources import name_of, open_text, suffix_of
from demur.files.sheets import is_workbook, sheet_rows
from demur.files.tables import IsHeader

LOCAL_TIME = " [local]"
"""Ends the path of a column whose heading names a zone other than UTC."""

_Record = TypeVar("_Record")
_Found = Iterator[tuple[int, dict[str, Any] | InputError]]
_ZONE_IN_HEADING = re.compile(r" \[([^\[\]]+)\]$")


class Unreadable(NamedTuple):
    file: str
    line: int | None
    problem: str

    def __str__(self) -> str:
        place = f"{self.file}, line {self.line}" if self.line else self.file
        return f"{place}: {self.problem}"


class Skipped(NamedTuple):
    """A record of a known format that is not an alert."""

    format: str


class Notice(NamedTuple):
    """Something about a file that its user should know, though no record was lost."""

    file: str
    remark: str

    def __str__(self) -> str:
        return f"{self.file}: {self.remark}"


@dataclass
class Warnings:
    """What the user should be told about their configuration."""

    notices: list[str] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)


class TextLine(dict[str, Any]):
    """One line of a text file. The file's first line chooses the map for all of them."""

    def __init__(self, text: str, first: str) -> None:
        super().__init__(message=text)
        self.text = text
        self.first = first


class Row(dict[str, Any]):
    """A table row. The operator's export wrote the headings, so a dot in one is a path."""

    file: Path | None = None
    """Where the other rows are, which may show whether the day or the month comes first."""

    def fields(self) -> tuple[Fields, list[str]]:
        """Like `flatten`, with the headings in lower case."""
        fields: Fields = {}
        repeated = []
        for heading, cell in self.items():
            if cell:
                name, value = column_path(heading), encodable(cell)
                if fields.setdefault(name, value) != value:
                    repeated.append(name)
        check_size(fields)
        return fields, repeated


@lru_cache(maxsize=1024)
def column_path(heading: str) -> str:
    name = encodable(heading).lower().removeprefix("_source.")
    if "time" not in name:
        return name
    return _ZONE_IN_HEADING.sub(lambda zone: "" if zone[1] == "utc" else LOCAL_TIME, name)


def documents(
    path: Path, is_header: IsHeader | None = None
) -> Iterator[tuple[int, dict[str, Any]] | Unreadable]:
    return read_numbered(path, lambda text: _split(text, path, is_header))


def read_numbered(
    path: Path, split: Callable[[TextIO], Iterator[tuple[int, _Record | InputError]]]
) -> Iterator[tuple[int, _Record] | Unreadable]:
    """What `split` finds in the file. A fault in one record, or in the whole file, is yielded and not raised."""
    name = name_of(path)
    try:
        with open_text(path) as stream:
            for line, record in split(stream):
                if isinstance(record, InputError):
                    yield Unreadable(name, line, str(record))
                else:
                    yield line, record
    except InputError as error:
        yield Unreadable(name, None, str(error).removeprefix(f"{name}: ").removeprefix(f"{name}, "))


def _split(text: TextIO, path: Path, is_header: IsHeader | None) -> _Found:
    if is_workbook(text.buffer):
        cells = sheet_rows(text.buffer)
        head = list(islice(cells, tables.HEADER_WITHIN))
        is_header = choose_header([row for _, row in head if isinstance(row, list)], is_header)
        return _rows(tables.read_grid(chain(head, cells), name_of(path), is_header), path)
    stream = Rewound(text)
    container, is_header = recognise(stream, suffix_of(path), is_header)
    if container == "table":
        lines = stream.lines(tables.MAX_ROW_CHARACTERS)
        return _rows(tables.read_table(lines, name_of(path), is_header), path)
    return json_objects(stream) if container == "json" else _lines(stream)


def _rows(rows: Iterator[tables.Row | tables.BadRow], path: Path) -> _Found:
    for row in rows:
        if isinstance(row, tables.BadRow):
            yield row.line, InputError(row.problem)
        else:
            record = Row(row.cells)
            record.file = path
            yield row.line, record


def _lines(stream: Rewound) -> _Found:
    first = ""
    for number, line in enumerate(stream.lines(MAX_RECORD), start=1):
        if len(line) > MAX_RECORD:
            first = first or line[:MAX_RECORD]
            yield number, InputError(TOO_LARGE)
        elif text := line.strip("\ufeff \t\r\n"):
            if not first and "\0" in text:
                raise InputError("this is not text; give JSON, CSV, xlsx or a log")
            first = first or text
            yield number, TextLine(text, first)
