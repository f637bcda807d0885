"""The background process, which keeps the gate loaded between calls. `background` starts it.

It takes one request at a time, and keeps nothing that is not also on disk, so it may be ended at any moment.
"""

import json
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from demur.core.errors import DemurError
from demur.integrations.hooks.background import PACKAGE
from demur.integrations.hooks.stamps import Stamp, stamp

if TYPE_CHECKING:
    from demur.integrations.hooks.warm_gate import WarmGate

IDLE_SECONDS = 15 * 60
_POLL_SECONDS = 0.5
_SILENCE_SECONDS = 2
_STUCK_SECONDS = 120


def main(descriptor: str, path: str, package: str, home: str, config: str) -> None:
    if package != PACKAGE:
        return  # The hook found demur somewhere that this process does not look.
    code = _code()  # Before it is loaded, so that an upgrade in between counts as a change.

    from demur.integrations.hooks.warm_gate import WarmGate

    gate = WarmGate(config or None, home or None)
    with socket.socket(fileno=int(descriptor)) as listener:
        for connection in connections(listener, Path(path), IDLE_SECONDS):
            if _code() != code:
                listener.close()  # First, so that the hook's second try starts a successor.
                return
            signal.alarm(_STUCK_SECONDS)  # Unhandled, it ends even a wait inside SQLite.
            with connection:
                _answer(connection, gate)
            signal.alarm(0)


def connections(listener: socket.socket, path: Path, idle_seconds: float) -> Iterator[socket.socket]:
    """Until none has come for that long, or `path` no longer leads here."""
    listener.settimeout(_POLL_SECONDS)
    own, latest = stamp(path), time.monotonic()
    while own and stamp(path) == own:
        if time.monotonic() - latest > idle_seconds:
            path.unlink(missing_ok=True)
            return
        with suppress(TimeoutError):
            yield listener.accept()[0]
            latest = time.monotonic()


def _answer(connection: socket.socket, gate: "WarmGate") -> None:
    """Any other error ends this process, and the hook then decides for itself."""
    connection.settimeout(_SILENCE_SECONDS)
    try:
        with connection.makefile("rb") as stream:
            request = json.loads(stream.read())
    except (OSError, ValueError):
        return
    reply: dict[str, object]
    try:
        reply = {"answers": gate.decide(request["calls"], request["project"], request["protected"])}
    except DemurError as error:
        reply = {"error": str(error)}
    with suppress(OSError):
        connection.sendall(json.dumps(reply).encode())


def _code() -> list[Stamp]:
    """The interpreter, the folders of installed packages, and each of demur's files, its rules among them."""
    packages = [folder for folder in sys.path if folder.endswith("-packages")]
    return [*map(stamp, [sys.executable, *packages, *_files(PACKAGE)])]


def _files(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield entry.path
            elif entry.name != "__pycache__":
                yield from _files(entry.path)


if __name__ == "__main__":
    main(*sys.argv[1:])
