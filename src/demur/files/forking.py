"""Lets a second process work through an iterator while this one uses its items."""

import gc
import os
import queue
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import msgspec

from demur.core.errors import DemurError

_Item = TypeVar("_Item")
_LEAD = 8
"""How many items the second process may have ready."""
_ITEM, _END, _FAULT = range(3)
_SIZE_BYTES = 8


def can_fork() -> bool:
    """Elsewhere there is no fork, or the system's own libraries do not survive one."""
    return sys.platform == "linux" and len(os.sched_getaffinity(0)) > 1


def in_second_process(items: Iterator[_Item], form: Any) -> Generator[_Item, None, None]:
    """The same items, in order, copied as the msgspec type `form`. Close the result to end the process.

    Making them must change nothing that this process relies on, and use no database, terminal or lock.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs:
        gc.freeze()  # A collection would touch, and so copy, every page that the two share.
        try:
            process = os.fork() if can_fork() else None
        except OSError:
            process = None
        if process is None:
            yield from items
            return
        if process == 0:
            _serve(items, theirs, ours)
        try:
            theirs.close()
            yield from _received(ours, msgspec.msgpack.Decoder(form).decode)
        finally:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)


def _received(channel: socket.socket, decode: Callable[[bytes], _Item]) -> Iterator[_Item]:
    with channel.makefile("rb") as stream:

        def read(size: int) -> bytes:
            if len(content := stream.read(size)) < size:
                raise DemurError("the process that reads ahead was stopped, so the rest was not read")
            return content

        while (tag := read(1)[0]) != _END:
            content = read(int.from_bytes(read(_SIZE_BYTES)))
            if tag == _FAULT:
                raise DemurError(content.decode())
            yield decode(content)


def _serve(items: Iterator[object], channel: socket.socket, other_end: socket.socket) -> NoReturn:
    """It never returns, so nothing of the first process's is flushed, closed or committed twice."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches both, and the first decides.
        other_end.close()
        ready = queue.Queue[tuple[int, bytes]](_LEAD)
        threading.Thread(target=_send, args=(ready, channel), daemon=True).start()
        orphaned = threading.Thread(target=_exit_with_other_end, args=(channel,), daemon=True)
        orphaned.start()
        try:
            for item in items:
                ready.put((_ITEM, msgspec.msgpack.encode(item)))
            ready.put((_END, b""))
        except Exception as error:
            said = str(error) if isinstance(error, DemurError) else traceback.format_exception_only(error)[-1]
            ready.put((_FAULT, said.strip().encode(errors="backslashreplace")))
        orphaned.join()
    finally:
        os._exit(1)


def _send(ready: queue.Queue[tuple[int, bytes]], channel: socket.socket) -> None:
    with suppress(OSError):
        while True:
            tag, content = ready.get()
            channel.sendall(bytes([tag]) + len(content).to_bytes(_SIZE_BYTES) + content)


def _exit_with_other_end(channel: socket.socket) -> None:
    """The system closes it however the first process ends, even by `kill -9`."""
    with suppress(OSError):
        channel.recv(1)
    os._exit(0)
