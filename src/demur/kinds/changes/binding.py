"""What an approval of a git range is bound to: the patch and its messages, but not the commits."""

import hashlib
import re
from collections.abc import Iterator

import msgspec

from demur.kinds.changes.diff import FileChange, Patch

_NUMBERS = re.compile(r"@@ [^@]* @@")
_MOST_SEARCHED = 1 << 28
"""Characters, over all hunks. Past that they keep their line numbers."""


def binding_of(patch: Patch) -> str:
    """Empty where a path is spelled with escapes, which two names could share. The commits then bind."""
    if any("\\" in path for file in patch.files for path in file.paths):
        return ""
    files, left = [], _MOST_SEARCHED
    for file in patch.files:
        hunks = list(_hunks(file))
        left -= len(hunks) * len(file.before or "")
        shown = file.before is not None and file.after is not None and bool(hunks) and not file.moved
        if shown and left >= 0:
            hunks = [_unnumbered(hunk, f"\n{file.before}") if len(hunk) > 1 else hunk for hunk in hunks]
        names = (file.old_path, file.new_path, file.old_mode, file.new_mode, file.copied)
        files.append((names, "" if shown else file.blob, hunks))
    content = msgspec.json.encode(("change patch 1", patch.message, files))
    return "sha256:" + hashlib.sha256(content).hexdigest()


def _hunks(file: FileChange) -> Iterator[list[str]]:
    starts = [at for at, line in enumerate(file.lines) if line[0] == "@"]
    for start, end in zip(starts, [*starts[1:], len(file.lines)], strict=False):
        yield file.lines[start:end]


def _unnumbered(hunk: list[str], before: str) -> list[str]:
    """Only if it fits in one place. Otherwise it could be moved to another, and stay approved."""
    old = "".join(f"\n{line[1:]}" for line in hunk[1:] if line[0] in " -")
    first = before.find(old)
    if first < 0 or before.find(old, first + 1) >= 0:
        return hunk
    return [_NUMBERS.sub("@@", hunk[0], count=1), *hunk[1:]]
