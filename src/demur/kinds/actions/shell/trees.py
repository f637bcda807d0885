"""Looks for secrets beneath a folder that a command reads whole."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple

from demur.kinds.actions.shell.knowledge import knowledge

_MOST_ENTRIES = 20_000


class Selection(NamedTuple):
    """Which names a command takes from a folder, as globs."""

    only: tuple[str, ...] = ()
    skipped_files: tuple[str, ...] = ()
    skipped_folders: tuple[str, ...] = ()

    def takes(self, name: str, *, is_folder: bool) -> bool:
        skipped = self.skipped_folders if is_folder else self.skipped_files
        if any(fnmatchcase(name, glob) for glob in skipped):
            return False
        return is_folder or not self.only or any(fnmatchcase(name, glob) for glob in self.only)


class Trees:
    """One analysis looks at a bounded number of entries, nearest first."""

    def __init__(self) -> None:
        self._left = _MOST_ENTRIES
        self._seen: set[tuple[str, Selection]] = set()

    def files(self, root: str, selection: Selection) -> Iterator[str]:
        """Installed packages and build output are left out: they are large, and hold public certificates."""
        if (root, selection) in self._seen:
            return
        self._seen.add((root, selection))
        folders = deque([root])
        while folders and self._left:
            with suppress(OSError, ValueError), os.scandir(folders.popleft()) as entries:
                for entry in islice(entries, self._left):
                    self._left -= 1
                    is_folder = entry.is_dir(follow_symlinks=False)
                    if not selection.takes(entry.name, is_folder=is_folder):
                        continue
                    if not is_folder:
                        yield entry.path
                    elif entry.name != ".git" and not knowledge().paths.artefacts.fullmatch(entry.name):
                        folders.append(entry.path)
