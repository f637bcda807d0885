"""Finding the background processes that a test has started."""

import time
from contextlib import suppress
from pathlib import Path


def residents(folder):
    """The ids of those whose socket is beneath this folder."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            command = path.read_bytes()
            if b"hooks.background_main\0" in command and bytes(folder) + b"/" in command:
                found.append(int(path.parent.name))
    return found


def wait_until_gone(folder):
    deadline = time.monotonic() + 20
    while residents(folder):
        assert time.monotonic() < deadline, "a background process stayed"
        time.sleep(0.02)
