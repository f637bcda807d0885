"""Splits a file into documents, each with the line it starts on."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from demur.core.errors import InputError
from demur.files.tables import BadRow, read_table
from demur.readers.fields import Fields, encodable
from demur.readers.json_stream import json_objects
from demur.readers.sources import name_of, open_text, suffix_of

_TABLES = frozenset({".csv", ".tsv"})


class Unreadable(NamedTuple):
    file: str
    line: int | None
    problem: str

    def __str__(self) -> str:
        return (
            f"{self.file}, line {self.line}: {self.problem}" if self.line else f"{self.file}: {self.problem}"
        )


class Row(dict[str, Any]):
    """A table row. The operator's export wrote the headings, so a dot in one is a path."""

    def fields(self) -> tuple[Fields, list[str]]:
        """Like `flatten`, with the headings in lower case."""
        fields: Fields = {}
        repeated = []
        for heading, cell in self.items():
            if cell:
                name, value = encodable(heading).lower().removeprefix("_source."), encodable(cell)
                if fields.setdefault(name, value) != value:
                    repeated.append(name)
        return fields, repeated


def _has_columns(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1


def documents(
    path: Path, is_header: Callable[[list[str]], bool] = _has_columns
) -> Iterator[tuple[int, dict[str, Any]] | Unreadable]:
    name = name_of(path)
    try:
        with open_text(path) as stream:
            found = _rows(stream, name, is_header) if suffix_of(path) in _TABLES else json_objects(stream)
            for line, document in found:
                yield (
                    Unreadable(name, line, str(document))
                    if isinstance(document, InputError)
                    else (line, document)
                )
    except InputError as error:
        yield Unreadable(name, None, str(error).removeprefix(f"{name}: "))


def _rows(
    stream: TextIO, name: str, is_header: Callable[[list[str]], bool]
) -> Iterator[tuple[int, dict[str, Any] | InputError]]:
    for row in read_table(stream, name, is_header):
        yield row.line, InputError(row.problem) if isinstance(row, BadRow) else Row(row.cells)
