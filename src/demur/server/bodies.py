"""Receives request bodies within limits of size, time and load."""

import gzip
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import anyio
from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from demur.core.errors import InputError
from demur.readers.sources import GZIP_MAGIC, suffix_of
from demur.server.errors import OverloadedError, TooLargeError

MAX_FILE = 512 << 20
BODY_SECONDS = 30
FILE_SECONDS = 600


class Capacity:
    """How much work may be in hand at once. Used from the event loop alone."""

    def __init__(self, requests: int, size: int) -> None:
        self._requests, self._size = requests, size

    @contextmanager
    def taken(self, size: int = 0) -> Iterator[None]:
        if not self._requests or size > self._size:
            raise OverloadedError("the gate has too much in hand, so nothing was decided; try again")
        self._requests, self._size = self._requests - 1, self._size - size
        try:
            yield
        finally:
            self._requests, self._size = self._requests + 1, self._size + size


def declared_size(request: Request, limit: int) -> int:
    """The most that the body can be. Raises before any of it is read."""
    size = int(request.headers.get("content-length", limit))
    if size > limit:
        raise _too_large(limit)
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "send no Content-Encoding; a gzipped file is recognised by its content")
    return size


async def receive(request: Request, limit: int) -> bytes:
    with _within(BODY_SECONDS):
        return b"".join([chunk async for chunk in _chunks(request, limit)])


async def receive_into(file: IO[bytes], request: Request, limit: int) -> None:
    with _within(FILE_SECONDS):
        async for chunk in _chunks(request, limit):
            file.write(chunk)
    file.seek(0)


@contextmanager
def as_file(body: IO[bytes], filename: str, limit: int) -> Iterator[Path]:
    """The body as a file for the readers. Only the ending of the caller's name for it is used."""
    packed = body.read(2) == GZIP_MAGIC
    body.seek(0)
    source = gzip.GzipFile(fileobj=body, mode="rb") if packed else body
    with TemporaryDirectory(prefix="demur-") as folder:
        path = Path(folder, f"body{suffix_of(Path(filename))}")
        with path.open("wb") as file:
            try:
                while chunk := source.read(1 << 20):
                    # Left to the readers, a second layer would be unpacked without this limit.
                    if not file.tell() and packed and chunk.startswith(GZIP_MAGIC):
                        raise InputError("the body is gzipped twice")
                    if file.tell() + file.write(chunk) > limit:
                        raise _too_large(limit)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise InputError("the gzip data is cut short or damaged") from error
        yield path


async def _chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > limit:
            raise _too_large(limit)
        yield chunk


@contextmanager
def _within(seconds: float) -> Iterator[None]:
    try:
        with anyio.fail_after(seconds):
            yield
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "the body did not arrive in time") from error


def _too_large(limit: int) -> TooLargeError:
    return TooLargeError(f"the body is larger than the limit of {limit >> 20} MiB")
