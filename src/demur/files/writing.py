"""Writing files that others may be reading, or must not read."""

import os
import stat
from contextlib import suppress
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import TextIO

open_privately = partial(os.open, mode=0o600)
"""An `opener` for `open`."""


def replace_file(path: Path, content: bytes, *, mode: int | None = None) -> None:
    """A reader sees the old content or the new, never a part. Without a `mode`, the umask decides."""
    draft = path.parent / f".demur-{token_hex(8)}"
    try:
        _create(draft, content, 0o666 if mode is None else 0o600)
        if mode is not None:
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_secret(path: Path, content: bytes) -> None:
    """A new file that only its owner can read. An existing one is never replaced."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    _create(path, content, 0o600)


def _create(path: Path, content: bytes, mode: int) -> None:
    with open(path, "xb", opener=partial(os.open, mode=mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


class Output:
    """A private file of results. An existing one waits for `publish`, so a failed run spares the last one's."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self._target, self._draft = path.resolve(), None
        # /dev/stdout may stand for a file that the shell holds open.
        is_stream = path.absolute().parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
        if path.is_file() and not is_stream:
            path.open("ab").close()  # Renaming would replace even a file that may not be written.
            self._draft = self._target.with_name(f".demur-{token_hex(8)}")
        self.file: TextIO = open(  # noqa: SIM115
            self._draft or path, "w", encoding=encoding, newline="", opener=open_privately
        )

    def publish(self) -> None:
        """Replace the earlier file. Writing may go on."""
        if self._draft is None:
            return
        self.file.flush()
        os.fsync(self.file.fileno())
        with suppress(OSError):
            earlier = self._target.stat()
            # A file that is closed to others but open to a group was shared on purpose.
            if earlier.st_mode & stat.S_IRGRP and not earlier.st_mode & stat.S_IRWXO:
                os.chown(self._draft, -1, earlier.st_gid)
                self._draft.chmod(earlier.st_mode & 0o660)
        self._draft.replace(self._target)
        self._draft = None

    @property
    def spares_a_file(self) -> bool:
        return self._draft is not None

    def close(self) -> None:
        try:
            self.file.close()
        finally:
            if self._draft:
                self._draft.unlink(missing_ok=True)
