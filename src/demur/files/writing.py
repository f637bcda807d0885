"""Writing files that others may be reading, or must not read."""

import os
from functools import partial
from pathlib import Path
from secrets import token_hex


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
