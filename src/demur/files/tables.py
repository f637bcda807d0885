"""Delimited tables as spreadsheets and exports write them, a row at a time."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from msgspec import Struct

from demur.core.errors import InputError

MAX_ROW_CHARACTERS = 8_000_000
HEADER_WITHIN = 50
DELIMITERS = ",;\t|\u2756"
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)

IsHeader = Callable[[list[str]], bool]
RawRow = tuple[int, list[str] | str]
"""A row's first line, with its cells or with what is wrong with it."""


class Row(Struct, frozen=True):
    line: int
    """Where the row starts, counting from 1."""
    cells: dict[str, str]


class BadRow(Struct, frozen=True):
    line: int
    problem: str


def column_key(name: str) -> str:
    """The same key for `Start Time`, `start_time` and `START-TIME`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def read_table(lines: Iterable[str], name: str, is_header: IsHeader) -> Iterator[Row | BadRow]:
    """Yield the rows below the first line that `is_header` accepts, with names and cells stripped.

    Only the header decides the delimiter, so no value can change how its row is split.
    """
    if csv.field_size_limit() < MAX_ROW_CHARACTERS:
        csv.field_size_limit(MAX_ROW_CHARACTERS)
    remaining = iter(lines)
    header_line, delimiter, header = _find_header(remaining, name, is_header)
    yield from _named(
        _split_rows(remaining, delimiter, header_line), header, f"{name}, line {header_line}", delimiter
    )


def read_grid(rows: Iterator[RawRow], name: str, is_header: IsHeader) -> Iterator[Row | BadRow]:
    """Like `read_table`, for a sheet's numbered rows, which leave out their empty last cells."""
    head = ((at, cells) for at, cells in islice(rows, HEADER_WITHIN) if isinstance(cells, list))
    line, header = next((row for row in head if is_header(row[1])), (0, []))
    if not header:
        raise InputError(f"{name}: no header row with the expected columns in the first {HEADER_WITHIN} rows")
    width = len(header)
    # One spare column stands for all that lie beyond the header.
    even = (
        (at, cells if isinstance(cells, str) else [*(cells + [""] * width)[:width], "".join(cells[width:])])
        for at, cells in rows
    )
    yield from _named(even, [*header, ""], f"{name}, line {line}", "")


def _named(rows: Iterable[RawRow], header: list[str], place: str, delimiter: str) -> Iterator[Row | BadRow]:
    columns = _name_columns(header, place)
    last_named = max(columns)
    for line, cells in rows:
        if isinstance(cells, str):
            yield BadRow(line, cells)
        elif not any(cells) or cells == header:
            continue
        elif len(cells) != len(header):
            advice = f"; quote any value that holds {delimiter!r}" if len(cells) > len(header) else ""
            yield BadRow(line, f"the row has {len(cells)} cells but the header has {len(header)}{advice}")
        elif any(cells[last_named + 1 :]):
            yield BadRow(line, "the row has a value beyond the last named column")
        elif any(cells[min(columns) :]):
            named = {column: cells[at] for at, column in columns.items() if header[at] or cells[at]}
            yield Row(line, named)


def _find_header(lines: Iterator[str], name: str, is_header: IsHeader) -> tuple[int, str, list[str]]:
    delimiters = DELIMITERS
    for number, line in enumerate(islice(lines, HEADER_WITHIN), start=1):
        if hint := _SEPARATOR_HINT.fullmatch(line.rstrip("\r\n")):
            delimiters = hint[1]
            continue
        splits = [(delimiter, split_header(line, delimiter)) for delimiter in delimiters]
        if headers := [split for split in splits if any(split[1]) and is_header(split[1])]:
            return number, *max(headers, key=lambda split: len(split[1]))
    raise InputError(f"{name}: no header row with the expected columns in the first {HEADER_WITHIN} lines")


def split_header(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return []


def _name_columns(header: list[str], place: str) -> dict[int, str]:
    """Names by position. Unnamed columns at the edges are margins, or a data frame's row numbers."""
    named = [at for at, column in enumerate(header) if column]
    columns = {at: header[at] or f"column {at + 1}" for at in range(named[0], named[-1] + 1)}
    column, count = Counter(columns.values()).most_common(1)[0]
    if count > 1:
        raise InputError(f"{place}: {count} columns are named {column[:80]!r}; rename or remove one")
    return columns


def _split_rows(lines: Iterator[str], delimiter: str, line: int) -> Iterator[RawRow]:
    size = quotes = 0

    def counted() -> Iterator[str]:
        nonlocal line, size, quotes
        for text in lines:
            line, size, quotes = line + 1, size + len(text), quotes + text.count('"')
            if size <= MAX_ROW_CHARACTERS:
                yield text
            elif quotes % 2 == 0:
                # An oversized row is skipped to its end, or text inside a cell would be read as rows.
                return

    while True:
        start, size, quotes = line + 1, 0, 0
        try:
            for cells in csv.reader(counted(), delimiter=delimiter, skipinitialspace=True, strict=True):
                yield start, [cell.strip() for cell in cells]
                start, size, quotes = line + 1, 0, 0
        except csv.Error:
            pass
        if line < start:
            return
        problem = "a quote is misplaced or never closed"
        if size > MAX_ROW_CHARACTERS:
            problem = f"the row is longer than {MAX_ROW_CHARACTERS:,} characters, or a quote is never closed"
        yield start, problem if line == start else f"{problem}; lines {start} to {line} were not read"
