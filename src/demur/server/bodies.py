"""Receives request bodies within limits of size, time and load."""

import asyncio
import gzip
import shutil
import time
import zlib
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO

from fastapi import Request
from starlette.exceptions import HTTPException

from demur.core.errors import InputError, OverloadedError, TooLargeError
from demur.files.reading.sources import GZIP_MAGIC, suffix_of

MAX_FILE = 512 << 20
BODY_SECONDS = 30
FILE_SECONDS = 600

_PREFIX = "demur-body-"
_LEFT_OVER_SECONDS = 3600


class Capacity:
    """How much work may be in hand at once. Used from the event loop alone.

    A holder gets more only while it has less than is free, so about half is always left for the others.
    """

    def __init__(self, requests: int, size: int) -> None:
        self._requests, self._size = requests, size
        self._requests_of, self._size_of = Counter[str](), Counter[str]()

    @contextmanager
    def taken(self, holder: str) -> Iterator[Callable[[int], None]]:
        """Gives a function that takes room for so many more bytes."""
        held = 0

        def take(size: int) -> None:
            nonlocal held
            if self._size_of[holder] + size > self._size:
                raise _overloaded()
            self._size, held = self._size - size, held + size
            self._size_of[holder] += size

        if self._requests_of[holder] >= self._requests:
            raise _overloaded()
        self._requests -= 1
        self._requests_of[holder] += 1
        try:
            yield take
        finally:
            self._requests, self._size = self._requests + 1, self._size + held
            self._requests_of[holder] -= 1
            self._size_of[holder] -= held


def check_headers(request: Request, limit: int) -> None:
    """Raises before any of the body is read."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "send no Content-Encoding; a gzipped file is recognised by its content")


async def receive(request: Request, limit: int, take_room: Callable[[int], None]) -> bytes:
    """Room is taken as the bytes arrive, so a sender that stalls holds only what it has sent."""
    chunks = []
    async for chunk in _chunks(request, limit, BODY_SECONDS):
        take_room(len(chunk))
        chunks.append(chunk)
    return b"".join(chunks)


async def receive_into(file: IO[bytes], request: Request, limit: int) -> None:
    async for chunk in _chunks(request, limit, FILE_SECONDS):
        file.write(chunk)
    file.seek(0)


def remove_leftovers() -> None:
    """A server that is killed while it reads a body leaves that evidence in the temporary folder."""
    for folder in Path(gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - _LEFT_OVER_SECONDS:
                shutil.rmtree(folder)


@contextmanager
def as_file(body: IO[bytes], filename: str, limit: int) -> Iterator[Path]:
    """The body as a file for the readers. Only the ending of the caller's name for it is used."""
    packed = body.read(2) == GZIP_MAGIC
    body.seek(0)
    source = gzip.GzipFile(fileobj=body, mode="rb") if packed else body
    with TemporaryDirectory(prefix=_PREFIX) as folder:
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


async def _chunks(request: Request, limit: int, seconds: float) -> AsyncIterator[bytes]:
    """A sender that falls silent loses its place long before the time for a whole file is up."""
    size, more, deadline = 0, True, time.monotonic() + seconds
    while more:
        try:
            async with asyncio.timeout(min(BODY_SECONDS, deadline - time.monotonic())):
                message = await request.receive()
        except TimeoutError:
            message = {}
        if message.get("type") != "http.request":
            raise HTTPException(408, "the body did not arrive in time")
        size, more = size + len(message["body"]), message.get("more_body", False)
        if size > limit:
            raise _too_large(limit)
        yield message["body"]


def _overloaded() -> OverloadedError:
    return OverloadedError("the gate has too much in hand, so nothing was decided; try again")


def _too_large(limit: int) -> TooLargeError:
    return TooLargeError(f"the body is larger than the limit of {limit >> 20} MiB")
