"""Telling that a file has changed, without reading it."""

import os

Stamp = tuple[int, ...] | None


def stamp(path: str | os.PathLike[str]) -> Stamp:
    """None if it is not there. Unlike the time of writing, the time of change cannot be set back."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
