"""Opens what the user named: a file or standard input. Gzip has a limit, since 2 MB can expand to 2 GB."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from demur.core.errors import InputError

STDIN = Path("-")
GZIP_MAGIC = b"\x1f\x8b"
MAX_RATIO = 500
"""Alerts shrink about 30 times, and one alert repeated about 200."""
ANY_RATIO = 32 << 20
"""Bytes that a file may expand to, however small it is."""
MAX_STRETCH = 64 << 20
"""Bytes in which no line or JSON object ends. No record within the readers' limits is that long."""
MAX_BLANK_LINES = 100_000
_CHUNK = 1 << 16


def name_of(path: Path) -> str:
    return "<stdin>" if path == STDIN else str(path)


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's files at any depth, in order. Hidden ones are left out."""
    if path == STDIN or not path.is_dir():
        return [path]
    try:
        entries = sorted(each for each in path.iterdir() if not each.name.startswith((".", "~$")))
    except OSError:
        return [path]  # Opening it will name the cause.
    # A link to a folder could lead in a circle, so it too is left to be named.
    return [file for each in entries for file in ([each] if each.is_symlink() else files_in(each))]


def suffix_of(path: Path) -> str:
    """The ending that says what is inside, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open as UTF-8. Stray bytes, common in attack traffic, survive as escapes."""
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            raw = cast("io.BufferedReader", file)
            binary = io.BufferedReader(_Gunzip(raw), _CHUNK) if raw.peek(2).startswith(GZIP_MAGIC) else raw
            if binary.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise InputError("this is UTF-16 text; save it as UTF-8")
            text = io.TextIOWrapper(binary, encoding="utf-8-sig", errors="surrogateescape", newline="")
            stack.callback(text.detach)
            yield text
    except ExpansionError as error:
        raise InputError(f"the gzip data expands to {error}; the rest was not read") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip data is cut short or damaged ({error})") from error
    except OSError as error:
        raise InputError(error.strerror or str(error)) from error


class ExpansionError(Exception):
    """Not an `InputError`, which readers take for one bad record, and read on."""


class _Counted:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = 0

    def read(self, size: int) -> bytes:
        chunk = self._file.read(size)
        self.size += len(chunk)
        return chunk


class _Gunzip(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._packed = _Counted(file)
        self._gzip = gzip.GzipFile(fileobj=cast("BinaryIO", self._packed), mode="rb")
        self._size = self._stretch = self._blank_lines = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._gzip.read1(min(len(buffer), _CHUNK))
        self._size += len(chunk)
        ends = b"\n" in chunk or b"\r" in chunk or b"}" in chunk
        self._stretch = 0 if ends else self._stretch + len(chunk)
        if chunk.isspace():
            self._blank_lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
        else:
            self._blank_lines = 0
        if self._size > max(ANY_RATIO, MAX_RATIO * self._packed.size):
            raise ExpansionError(f"more than the limit of {MAX_RATIO} times its size")
        if self._stretch > MAX_STRETCH:
            raise ExpansionError(f"one record of more than the limit of {MAX_STRETCH >> 20} MiB")
        if self._blank_lines > MAX_BLANK_LINES:
            raise ExpansionError(f"more than the limit of {MAX_BLANK_LINES:,} blank lines in a row")
        buffer[: len(chunk)] = chunk
        return len(chunk)
