"""Tells whether two ranges of commits make the same edit.

GitHub is asked, since a clone lacks commits that were pushed over. Its patches leave out modes and large files,
so trees are compared instead.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from demur.kinds.changes.github.api import GitHubApi, GitHubError

Sha = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40,64}\Z")]

_MOST_MERGED = 100
_MERGE_SECONDS = 30


class Range(NamedTuple):
    base: str
    head: str


class _Entry(Struct, frozen=True):
    path: str
    mode: str
    type: str
    sha: Sha


class _Tree(Struct):
    tree: list[_Entry]
    truncated: bool


class _Edit(NamedTuple):
    before: _Entry | None
    after: _Entry | None


class Rebases:
    def __init__(self, api: GitHubApi, repo: str) -> None:
        self._api, self._repo = api, repo
        self._trees: dict[str, dict[str, _Entry] | None] = {}

    def same_edit(self, original: Range, rebased: Range) -> bool:
        """Whether `rebased` is exactly what replaying `original` on its base gives. False if that is unknown."""
        if original == rebased:
            return True
        old, new = self._edits(original), self._edits(rebased)
        if old is None or new is None or old.keys() != new.keys():
            return False
        differing = [path for path in old if old[path] != new[path]]
        return len(differing) <= _MOST_MERGED and all(
            self._replays(old[each], new[each]) for each in differing
        )

    def _edits(self, commits: Range) -> dict[str, _Edit] | None:
        before, after = map(self._tree, commits)
        if before is None or after is None:
            return None
        edits = {path: _Edit(before.get(path), after.get(path)) for path in sorted(before | after)}
        return {path: edit for path, edit in edits.items() if edit.before != edit.after}

    def _tree(self, commit: str) -> dict[str, _Entry] | None:
        if commit not in self._trees:
            found = self._api.find(f"{self._repo}/git/trees/{commit}?recursive=1", _Tree)
            self._trees[commit] = (
                {each.path: each for each in found.tree if each.type != "tree"}
                if found and not found.truncated
                else None
            )
        return self._trees[commit]

    def _replays(self, old: _Edit, new: _Edit) -> bool:
        """The base changed this file too. Equal hunks would not do: one can be moved to lines that look alike."""
        if not (old.before and old.after and new.before and new.after):
            return False
        modes = old.before.mode, old.after.mode
        if modes != (new.before.mode, new.after.mode) or not {"100644", "100755"}.issuperset(modes):
            return False
        ours, base, theirs, result = map(self._blob, (new.before, old.before, old.after, new.after))
        return _merged(ours, base, theirs) == result

    def _blob(self, entry: _Entry) -> bytes:
        if (content := self._api.raw(path := f"{self._repo}/git/blobs/{entry.sha}")) is None:
            raise GitHubError(f"{path}: GitHub lists it, but does not have it")
        return content


def _merged(ours: bytes, base: bytes, theirs: bytes) -> bytes | None:
    """None if they conflict or are binary."""
    try:
        with tempfile.TemporaryDirectory(prefix="demur-merge-") as folder:
            files = {"ours": ours, "base": base, "theirs": theirs}
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            done = subprocess.run(  # noqa: S603
                ["git", "merge-file", "--stdout", "--quiet", *files],  # noqa: S607
                cwd=folder,
                env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
                capture_output=True,
                timeout=_MERGE_SECONDS,
            )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout
