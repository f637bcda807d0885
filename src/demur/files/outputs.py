"""Files of results. They hold evidence, so they are private, and a failed run spares the last one's."""

import os
import stat
from contextlib import suppress
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import TextIO

open_privately = partial(os.open, mode=0o600)
"""An `opener` for `open`."""


class Output:
    """A new file, a pipe or a device is written as results come. An existing file waits for `publish`."""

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
