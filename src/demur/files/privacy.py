"""What other users of this machine could do to demur's home."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_READ, _WRITE, _ENTER = 0o044, 0o022, 0o011


def exposures(home: Path) -> Iterator[str]:
    if os.name != "posix":
        return
    # A key that was ever readable may travel so in a backup, so no folder's mode excuses it.
    for key in sorted([*home.glob("keys/**/*.jwk"), *home.glob("keys/*.token")]):
        with suppress(OSError):
            if key.stat().st_mode & (_READ | _WRITE):
                yield f"the secret in {key} is open to other users"
    yield from _within_reach(home)


def _within_reach(path: Path) -> Iterator[str]:
    with suppress(OSError):  # It has just been removed, or is closed even to us.
        mode = path.stat().st_mode
        if mode & _WRITE:
            yield f"other users can write to {path}, and so sway decisions"
        elif mode & _READ and path.is_file() and _holds_evidence(path):
            yield f"other users can read the evidence in {path}"
        if path.is_dir() and mode & _ENTER:
            for entry in sorted(path.iterdir()):
                if not entry.is_symlink():
                    yield from _within_reach(entry)


def _holds_evidence(path: Path) -> bool:
    return path.name.startswith("ledger.db") or path.suffix in (".sqlite", ".msgpack", ".jsonl")
