"""Fills in each file's whole text, before and after, where that is known for certain."""

import re
from collections import Counter
from collections.abc import Sequence

from demur.kinds.changes import git
from demur.kinds.changes.diff import FileChange

_FROM_THE_TOP = re.compile(r"@@ -(?:0,0|1(?:,[1-9]\d*)?) \+(?:0,0|1(?:,[1-9]\d*)?) @@")
_ESCAPED_BYTE = re.compile(r"\\udc|\\x[89a-f]")
_NOT_TEXT = {"120000", "160000"}


def fill_from_git(files: Sequence[FileChange], head: str) -> None:
    wanted = [(file, names) for file in files if (names := _blob_names(file, head))]
    blobs = git.read_blobs([name for _, names in wanted for name in names if name])
    for file, (old, new) in wanted:
        file.before, file.after = (
            "" if not name else blobs[name].text if name in blobs else None for name in (old, new)
        )
        if not file.blob and new in blobs:
            file.blob = f"{blobs[new].id}..{blobs[new].id}"


def _blob_names(file: FileChange, head: str) -> list[str]:
    if file.binary or _NOT_TEXT & {file.old_mode, file.new_mode}:
        return []
    if file.blob:
        return [name if name.strip("0") else "" for name in file.blob.split("..")]
    # git gives no ids when the content is the same on both sides.
    return [f"{head}:{file.path}"] * 2 if file.path.isprintable() and "\\" not in file.path else []


def fill_from_diff(files: Sequence[FileChange]) -> None:
    touched = Counter(path for file in files for path in file.paths)
    for file in files:
        if all(touched[path] == 1 for path in file.paths) and _shows_all(file):
            file.before, file.after = _side(file, "-"), _side(file, "+")


def _shows_all(file: FileChange) -> bool:
    """Blob ids are no help: whoever writes a diff can forge them, and `git apply` does not check."""
    if file.binary or _NOT_TEXT & {file.old_mode, file.new_mode}:
        return False
    if not file.lines:
        return not (file.old_path and file.new_path)
    header, *body = file.lines
    signs = "".join([line[0] for line in body])
    if "@" in signs or not _FROM_THE_TOP.match(header):
        return False
    if not (file.old_path and file.new_path):
        return set(signs) <= {"+" if file.new_path else "-", "\\"}
    # Context before the change and none after it means the end of the file, as does a missing last line break.
    at_end = re.fullmatch(r"[ +-]*(?: \\|-\\\+*\\?)| [ +-]*(?:[+-]|\+\\)", signs)
    return at_end is not None and not any(map(_ESCAPED_BYTE.search, body))


def _side(file: FileChange, sign: str) -> str:
    lines: list[str] = []
    kept = False
    for line in file.lines[1:]:
        if line[0] == "\\" and kept:
            lines[-1] = lines[-1].removesuffix("\n")
        elif kept := line[0] in (" ", sign):
            lines.append(line[1:] + "\n")
    return "".join(lines)
