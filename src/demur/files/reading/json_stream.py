"""Streams objects out of JSON Lines, arrays and pretty-printed files, carrying on past broken ones."""

import io
import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO, cast

import msgspec

from demur.core.errors import InputError
from demur.files.reading.containers import Rewound
from demur.files.reading.fields import MAX_DEPTH, keep_duplicates

MAX_DOCUMENT = 32 << 20
"""Characters in one top-level object. An API page is one object holding many records."""

_CHUNK = 1 << 16
_LONGEST_TOKEN = 16
_REREADINGS = 8
_DECODER = json.JSONDecoder(object_pairs_hook=keep_duplicates)
# Joined files carry a byte-order mark at each seam.
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
_LINE_END = re.compile(r"\r\n?|\n")
_decode, _encode = msgspec.json.Decoder(dict).decode, msgspec.json.Encoder().encode


def json_objects(stream: Rewound | TextIO) -> Iterator[tuple[int, dict[str, Any] | InputError]]:
    """Yield each object, or what is wrong with it, beside the line on which it starts."""
    scanner = _Scanner(stream)
    array_line = 0
    while True:
        yield from scanner.plain_lines()
        if not (char := scanner.next_character()):
            break
        line = scanner.line
        if char == "[" and not array_line:
            array_line = line
            scanner.advance(scanner.position + 1)
        elif char == "]" and array_line:
            array_line = 0
            scanner.advance(scanner.position + 1)
        elif char == ",":
            scanner.advance(scanner.position + 1)
        else:
            try:
                yield line, scanner.decode()
            except InputError as error:
                scanner.skip_broken_record()
                if array_line == line:
                    array_line = 0
                    error = InputError(f"{error}; the rest of the array on this line was not read")
                elif scanner.line > line + 1:
                    error = InputError(f"{error}; reading resumed on line {scanner.line}")
                yield line, error
    if array_line:
        yield scanner.line, InputError(f"the array opened on line {array_line} is never closed")


def json_object(text: str | bytes) -> dict[str, Any]:
    """Parse text that must hold exactly one object."""
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    if len(text) <= _CHUNK and (plain := _plain_object(text)) is not None:
        return plain
    found = [value for _, value in islice(json_objects(io.StringIO(text)), 2)]
    if found and isinstance(found[0], InputError):
        raise found[0]
    if len(found) != 1:
        raise InputError("expected exactly one JSON object")
    return cast("dict[str, Any]", found[0])


def json_value(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or list that a cell spells, if it does."""
    try:
        value = _DECODER.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def _plain_object(text: str) -> dict[str, Any] | None:
    """The quick way, for one object with no repeated key. None leaves the text to the careful way.

    msgspec drops a repeated key silently, and a colon with it. Only an escaped colon could make up the loss.
    """
    try:
        value: dict[str, Any] = _decode(text)
        whole = _encode(value).count(b":") == text.count(":")
    except (ValueError, RecursionError):
        return None
    return value if whole and ("\\" not in text or "\\u003" not in text) else None


class _Scanner:
    def __init__(self, stream: Rewound | TextIO) -> None:
        self._stream = stream
        self._text = ""
        self._put_back: deque[str] = deque()
        self._may_reread = 1 << 20
        self._indent = 0
        self._ended = False
        self.position = 0
        self.line = 1

    def plain_lines(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """The objects that come next, for as long as each has a line to itself."""
        if _NOT_BLANK.search(self._text, self.position):
            return
        self.advance(len(self._text))
        while (piece := self._next_piece()).endswith("\n") and (value := _plain_object(piece)) is not None:
            yield self.line, value
            self.line += 1
        self._text, self.position = piece, 0

    def next_character(self) -> str:
        """Move to the next thing that is not white space; empty at the end of the input."""
        while (found := _NOT_BLANK.search(self._text, self.position)) is None:
            self.advance(len(self._text))
            if not self._read_more():
                return ""
        self._indent = found.start() - self._text.rfind("\n", self.position, found.start()) - 1
        self.advance(found.start())
        return found.group()

    def advance(self, position: int) -> None:
        self.line += self._text.count("\n", self.position, position)
        self.position = position

    def decode(self) -> dict[str, Any]:
        if self._text[self.position] != "{":
            raise InputError("not a JSON object")
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self.position)
            except json.JSONDecodeError as error:
                if len(self._text) - self.position > MAX_DOCUMENT:
                    raise InputError(f"larger than the limit of {MAX_DOCUMENT >> 20} MiB") from None
                if not (self._stops_short(error) and self._read_more()):
                    below = self._text.count("\n", self.position, error.pos)
                    where = f" on line {self.line + below}" if below > 1 else ""
                    raise InputError(
                        f"not valid JSON ({error.msg.removesuffix(' at').lower()}{where})"
                    ) from None
            except RecursionError:
                raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels") from None
            except ValueError:
                raise InputError("holds a number too long to read") from None
            else:
                self.advance(end)
                return cast("dict[str, Any]", value)

    def skip_broken_record(self) -> None:
        """Skip the line or, for a pretty-printed record, everything indented beneath it."""
        indent = self._indent
        self._shed_read_ahead()
        if self._take_line().strip() != "{":
            return
        while char := self.next_character():
            if self._indent <= indent and char != "}":
                return
            closes_record = self._indent <= indent
            self._take_line()
            if closes_record:
                return

    def _shed_read_ahead(self) -> None:
        """Keep one line in hand, since each error costs time for all that is held.

        Broken records nested in one another would each read the same text again, so that is rationed.
        """
        ahead = io.StringIO(self._text[self.position :], newline="")
        first, *rest = ahead
        self._text, self.position = first, 0
        if (size := ahead.tell() - len(first)) <= self._may_reread:
            self._may_reread -= size
            self._put_back.extendleft(reversed(rest))
        else:
            self.line += sum(line.count("\n") for line in (first, *rest[:-1]))
            self._text = rest[-1]

    def _take_line(self) -> str:
        """Consume the rest of the line, however long, and return how it starts."""
        start = self._text[self.position : self.position + _LONGEST_TOKEN].splitlines()[0]
        while (found := _LINE_END.search(self._text, self.position)) is None:
            self.advance(len(self._text))
            if not self._read_more():
                return start
        self.advance(found.start())
        return start

    def _stops_short(self, error: json.JSONDecodeError) -> bool:
        """Whether more input could mend the error."""
        if self._text.endswith(("\n", "\r")):
            return error.pos >= len(self._text)
        return error.msg.startswith("Unterminated") or error.pos > len(self._text) - _LONGEST_TOKEN

    def _read_more(self) -> bool:
        # Doubling keeps retries linear; reading by line keeps a live pipe from waiting for a full chunk.
        pieces = [self._text[self.position :]]
        wanted = min(len(pieces[0]), MAX_DOCUMENT - len(pieces[0]))
        while piece := self._next_piece():
            pieces.append(piece)
            wanted -= len(piece)
            if wanted < 0:
                break
        self._text, self.position = "".join(pieces), 0
        return len(pieces) > 1

    def _next_piece(self) -> str:
        if self._put_back:
            return self._put_back.popleft()
        piece = "" if self._ended else self._stream.readline(_CHUNK)
        self._ended = not piece
        self._may_reread += _REREADINGS * len(piece)
        return piece
