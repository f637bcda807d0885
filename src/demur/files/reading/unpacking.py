"""Unpacks gzip as it is read, and stops at what no export holds, since 2 MB can expand to 2 GiB."""

import gzip
import io
from typing import Any, BinaryIO, cast

MAX_RATIO = 500
"""Alerts shrink about 30 times, and one alert repeated about 200."""
ANY_RATIO = 32 << 20
"""Bytes that a file may expand to, however small it is."""
MAX_STRETCH = 64 << 20
"""Bytes in which no line or JSON object ends. No record within the readers' limits is that long."""
MAX_BLANK_LINES = 100_000
_CHUNK = 1 << 16


class ExpansionError(Exception):
    """Not an `InputError`, which readers take for one bad record, and read on."""


def unpacked(file: BinaryIO) -> io.BufferedReader:
    return io.BufferedReader(_Limited(file), _CHUNK)


class _Counted:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = 0

    def read(self, size: int) -> bytes:
        chunk = self._file.read(size)
        self.size += len(chunk)
        return chunk


class _Limited(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._packed = _Counted(file)
        self._gzip = gzip.GzipFile(fileobj=cast("BinaryIO", self._packed), mode="rb")
        self._size = self._stretch = self._blank_lines = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._gzip.read1(min(len(buffer), _CHUNK))
        self._size += len(chunk)
        breaks = max(chunk.count(b"\n"), chunk.count(b"\r"))
        self._stretch = 0 if breaks or b"}" in chunk else self._stretch + len(chunk)
        self._blank_lines = self._blank_lines + breaks if chunk.isspace() else 0
        if self._size > max(ANY_RATIO, MAX_RATIO * self._packed.size):
            raise ExpansionError(f"more than the limit of {MAX_RATIO} times its size")
        if self._stretch > MAX_STRETCH:
            raise ExpansionError(f"one record of more than the limit of {MAX_STRETCH >> 20} MiB")
        if self._blank_lines > MAX_BLANK_LINES:
            raise ExpansionError(f"more than the limit of {MAX_BLANK_LINES:,} blank lines in a row")
        buffer[: len(chunk)] = chunk
        return len(chunk)
