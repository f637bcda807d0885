"""Tells JSON, tables and log lines apart by how a file begins. The choice holds for the whole file."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Literal, TextIO

from demur.files.tables import DELIMITERS, HEADER_WITHIN, MAX_ROW_CHARACTERS, IsHeader, split_header

Container = Literal["json", "table", "lines"]

_PIECE = 1 << 20
_TITLE_LINES = 8
_WIDEST_TITLE = 3
_JSON_START = re.compile(r"\{|\[\s*(?:[{\]]|$)")
_LOG_START = re.compile(
    r"(?:\d{1,5} )?<\d{1,3}>|(?:[\w.:-]+ +)?CEF: ?\d|\d\|[^|]*\|[^|]*\|"
    r"|\[?(?:\w{3} )?(?:\w{3} +\d\d? |[\d/-]{8,10}[T \t-])(?:\d{4} )?\d\d:\d\d:\d\d"
)
_CLOCK = re.compile(r"\d:\d\d:\d\d")
_HEADING = re.compile(r"(?:[^\W\d]|[@#$])[^,;\t|={}\"]{0,200}")


class Rewound:
    """A stream whose start can be looked at and then read again, as a pipe's cannot."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._seen: deque[str] = deque()

    def preview(self) -> Iterator[str]:
        """The first lines that are not blank. Reads no further than is asked, so a live pipe never waits."""
        at = size = 0
        while size < MAX_ROW_CHARACTERS:
            if at == len(self._seen):
                self._seen.append(self._stream.readline(_PIECE))
            if not (line := self._seen[at]):
                return
            at, size = at + 1, size + len(line) + 1000
            if line.strip("\ufeff \t\r\n"):
                yield line.lstrip("\ufeff")

    def readline(self, size: int = -1, /) -> str:
        return self._seen.popleft() if self._seen else self._stream.readline(size)

    def lines(self, limit: int) -> Iterator[str]:
        """Whole lines. One longer than `limit` is cut to just over it, for the caller to refuse."""
        while piece := self.readline(_PIECE):
            pieces, size = [piece], len(piece)
            while not piece.endswith(("\n", "\r")) and (piece := self.readline(_PIECE)):
                if size <= limit:
                    pieces.append(piece)
                    size += len(piece)
                elif piece.count('"') % 2:
                    pieces.append('"')  # A table must still know whether a quoted cell is open.
            yield "".join(pieces)


def recognise(stream: Rewound, suffix: str, is_header: IsHeader | None) -> tuple[Container, IsHeader]:
    """The container and, for a table, the test that picks its header."""
    first = next(stream.preview(), "{").strip()
    fallback = is_header or _has_columns
    named_table = suffix in {".csv", ".tsv"}
    if _JSON_START.match(first):
        return "json", fallback
    if _LOG_START.match(first) and not named_table:
        return "lines", fallback
    head = list(islice(stream.preview(), HEADER_WITHIN))
    # Text above a log's "header" is a log line, and a line break in it could have forged what follows.
    titles = HEADER_WITHIN if named_table else 0 if suffix == ".log" else _TITLE_LINES
    if header := _header(head, titles, is_header or _names_columns, named_table=named_table):
        return "table", header.__eq__
    if named_table:
        return "table", fallback
    cut_record = '":' in first or not _CLOCK.search(first)
    records_follow = len(head) > 1 and all(line.startswith("{") for line in head[1:])
    if suffix in {".json", ".jsonl", ".ndjson"} or (cut_record and records_follow):
        return "json", fallback
    return "lines", fallback


def choose_header(rows: list[list[str]], is_header: IsHeader | None) -> IsHeader:
    """For a sheet, whose titles are narrower than its header."""
    candidates = [row for row in rows if (is_header or _names_columns)(row)]
    return max(candidates, key=_filled).__eq__ if candidates else is_header or _has_columns


def _header(head: list[str], titles: int, is_header: IsHeader, *, named_table: bool) -> list[str]:
    """The widest line of names above the first row of data."""
    best: list[str] = []
    settled = ""
    for at, line in enumerate(head[: titles + 1]):
        for delimiter in settled or DELIMITERS:
            cells = split_header(line, delimiter)
            wider = _filled(cells) > max(_filled(best), 1)
            if not (wider and is_header(cells)):
                continue
            # Under a sure header a broken first row is just that; passing over it would promote data.
            sure = named_table and _filled(cells) > _WIDEST_TITLE
            if sure or _row_follows(head[at + 1 :], delimiter, len(cells)):
                best, chosen = cells, delimiter
        if best:
            # From here on a line may be data, and no value may change the delimiter or open a new table.
            settled = chosen
            if line.count('"') % 2 or _filled(best) > _WIDEST_TITLE:
                break
    return best


def _row_follows(lines: list[str], delimiter: str, width: int) -> bool:
    try:
        return len(next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))) == width
    except StopIteration:
        return width > 2
    except csv.Error as error:
        return "end of data" in str(error) or "field limit" in str(error)


def _names_columns(cells: list[str]) -> bool:
    names = sum(1 for cell in cells if _HEADING.fullmatch(cell) and not _CLOCK.search(cell))
    return names > 1 and names >= 0.8 * _filled(cells)


def _has_columns(cells: list[str]) -> bool:
    return _filled(cells) > 1


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))
