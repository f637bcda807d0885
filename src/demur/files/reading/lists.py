"""Splits a list as people keep one: a value a line, a table, a workbook or JSON."""

import re
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from demur.core.errors import ConfigurationError, InputError
from demur.files import tables
from demur.files.reading.containers import Rewound
from demur.files.reading.documents import Unreadable, read_numbered
from demur.files.reading.json_stream import MAX_DOCUMENT, json_objects, json_value
from demur.files.sheets import is_workbook, sheet_rows
from demur.files.tables import IsHeader, split_header


class Title(str):
    """A lone word or an address above a table's header. It may be a title, or an entry that was pasted there."""

    __slots__ = ()


Item = str | dict[str, Any]
"""A line that stands under no header, or else a row or a JSON object."""

_Found = Iterator[tuple[int, Item | InputError]]
_LONGEST_LINE = 1 << 20
_COMMENT = re.compile(r"(?:^|\s)(?:#|//(?!\S))|^;(?!\S)")
_OBJECTS = re.compile(r"\s*(?:\{|\[\s*[{\]])")
_TEXTS = re.compile(r'\s*\[\s*"')
_MAY_BE_AN_ENTRY = re.compile(r"^(?!sep=)\S+$|\d\.\d{1,3}\.\d{1,3}\.\d", re.IGNORECASE)
_NOT_UTF8 = re.compile("[\0\udc80-\udcff]")
_MARKUP = re.compile(r"[\s\ufeff]*<(?:[!?]|[a-z][\w:-]*(?:\s|/?>))", re.IGNORECASE)
_HTTP_FAILURES = "|".join(re.escape(status.phrase) for status in HTTPStatus if status >= 400)
_FAILURE = re.compile(
    rf"(?:HTTP\S* )?(?:[45]\d\d:? [a-z]|(?:error|{_HTTP_FAILURES})(?:[:.!]? |[.!]?$))", re.I
)
_FAILED_DOWNLOAD = "and not a list; check the download or export that wrote it"
_MARGIN = '\ufeff \t\r\n,;|"'


def list_items(path: Path, is_header: IsHeader) -> Iterator[tuple[int, Item]]:
    """Each with its line. The first fault ends the reading, since a list must not be used in part."""
    if path.exists() and not path.is_file():
        raise ConfigurationError(f"{path}: a list must be a file, and not a folder or a pipe")
    for found in read_numbered(path, lambda text: _split(text, str(path), is_header)):
        if isinstance(found, Unreadable):
            raise ConfigurationError(str(found))
        yield found


def require_utf8(text: str) -> str:
    """A name in another encoding would never match."""
    if _NOT_UTF8.search(text):
        raise InputError("this is not UTF-8 text; save the file as UTF-8")
    return text


def _split(text: TextIO, name: str, is_header: IsHeader) -> _Found:
    def heads_a_table(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and is_header(cells)

    if is_workbook(text.buffer):
        return _sheet(sheet_rows(text.buffer), name, heads_a_table)
    stream = Rewound(text)
    start = "".join(islice(stream.preview(), 2))
    if _MARKUP.match(start):
        raise InputError(f"{name}: this is HTML or XML, {_FAILED_DOWNLOAD}")
    if _OBJECTS.match(start):
        return _objects(json_objects(stream), in_array=start.lstrip().startswith("["))
    if _TEXTS.match(start):
        return _texts(stream)
    return _text(stream.lines(_LONGEST_LINE), name, heads_a_table)


def _objects(found: _Found, *, in_array: bool) -> _Found:
    """Among many rows, `error` may be a field like any other."""
    head = list(islice(found, 2))
    is_alone = len(head) == 1 and not in_array
    for line, item in chain(head, found):
        if isinstance(item, dict) and (is_alone or (len(item) == 1 and not in_array)) and _is_error(item):
            yield line, InputError(f"this is an error reply, {_FAILED_DOWNLOAD}")
        else:
            yield line, item


def _is_error(reply: dict[str, Any]) -> bool:
    said = {key.lower() for key, value in reply.items() if value}
    has_rows = any(isinstance(value, dict | list) for value in reply.values())
    return bool(said & {"error", "errors"} or (said & {"message", "detail"} and not has_rows))


def _texts(stream: Rewound) -> _Found:
    text = ""
    while len(text) <= MAX_DOCUMENT and (piece := "".join(islice(stream.lines(MAX_DOCUMENT), 50_000))):
        text += piece
    values = json_value(text.strip())
    if not isinstance(values, list) or not all(isinstance(each, str) for each in values):
        raise InputError(f"not a JSON array of texts, of at most {MAX_DOCUMENT >> 20} MiB")
    line, at = 1, 0
    for value, spelt in zip(values, re.finditer(r'"(?:[^"\\]|\\.)*+"', text), strict=True):
        line, at = line + text.count("\n", at, spelt.start()), spelt.start()
        if value.strip():
            yield line, value.strip()


def _sheet(rows: Iterator[tables.RawRow], name: str, is_header: IsHeader) -> _Found:
    head = list(islice(rows, tables.HEADER_WITHIN))
    for at, (_, cells) in enumerate(head):
        if isinstance(cells, list) and is_header(cells):
            yield from _titles((line, "\t".join(above)) for line, above in head[:at])
            yield from _rows(tables.read_grid(chain(head, rows), name, is_header))
            return
    for line, cells in chain(head, rows):
        yield from (
            [(line, InputError(cells))] if isinstance(cells, str) else _lines([(line, "\t".join(cells))])
        )


def _text(lines: Iterator[str], name: str, is_header: IsHeader) -> _Found:
    head = list(islice(lines, tables.HEADER_WITHIN))
    written = [each.strip(_MARGIN) for each in head if each.strip()]
    if len(written) == 1 and _FAILURE.match(written[0]):
        raise InputError(f"{name}: {written[0][:80]!r} is an error reply, {_FAILED_DOWNLOAD}")
    for at, line in enumerate(head):
        heading = line.lstrip("# ") if line.startswith("# ") else line
        splits = [(split_header(heading, each), each) for each in tables.DELIMITERS]
        header, delimiter = max(splits, key=lambda split: len(split[0]))
        if not is_header(header):
            continue
        # Feeds put their header in a comment. Any other comment has no rows of its width below it.
        below = next((each for each in head[at + 1 :] if each.strip() and not each.startswith("#")), "")
        if line.startswith("#") and len(split_header(below, delimiter)) != len(header):
            continue
        yield from _titles(enumerate(head[:at], start=1))
        rows = _without_comments(chain(head[at + 1 :], lines), delimiter, len(header))
        yield from _rows(tables.read_table(chain(["\n"] * at, [heading], rows), name, header.__eq__))
        return
    yield from _lines(enumerate(chain(head, lines), start=1))


def _without_comments(lines: Iterable[str], delimiter: str, width: int) -> Iterator[str]:
    """A whole row that starts with `#` is no comment: that may be its number, or a spreadsheet's `#N/A`."""
    for line in lines:
        yield "\n" if line.startswith("#") and len(split_header(line, delimiter)) != width else line


def _rows(rows: Iterable[tables.Row | tables.BadRow]) -> _Found:
    for row in rows:
        yield row.line, InputError(row.problem) if isinstance(row, tables.BadRow) else row.cells


def _titles(lines: Iterable[tuple[int, str]]) -> _Found:
    for line, text in _lines(lines):
        if isinstance(text, str) and _MAY_BE_AN_ENTRY.search(text):
            yield line, Title(text)


def _lines(lines: Iterable[tuple[int, str]]) -> _Found:
    for number, line in lines:
        if len(line) > _LONGEST_LINE:
            yield number, InputError(f"the line is longer than the limit of {_LONGEST_LINE >> 20} MiB")
            continue
        text = line.strip('\ufeff \t\r\n"')
        if comment := _COMMENT.search(text):
            text = text[: comment.start()]
        if text := text.strip(_MARGIN):
            yield number, text
