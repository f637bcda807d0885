"""Codex's patches, as a call for each file.

Codex forgives stray white space in ways that vary with its version. This reads only its strict grammar, so that
the two cannot disagree on which files a patch touches.
"""

import os

from demur.integrations.hooks.adapters.base import Json, call, file_command

_ADD, _DELETE, _UPDATE, _MOVE = "*** Add File: ", "*** Delete File: ", "*** Update File: ", "*** Move to: "
_HEADERS = (_ADD, _DELETE, _UPDATE)
_END_OF_FILE = "*** End of File"


def patch_calls(patch: str, cwd: str) -> list[Json]:
    """Empty if any line is not understood."""
    try:
        return [each for header, *body in _sections(patch) for each in _calls(header, body, cwd)]
    except ValueError:
        return []


def _sections(patch: str) -> list[list[str]]:
    first, *lines, last = (line.removesuffix("\r") for line in patch.strip().split("\n"))
    if (first, last) != ("*** Begin Patch", "*** End Patch"):
        raise ValueError
    sections: list[list[str]] = []
    for line in lines:
        if line.startswith(_HEADERS):
            sections.append([line])
        elif sections and not line.lstrip().startswith(_HEADERS):
            sections[-1].append(line)
        else:
            raise ValueError
    return sections


def _calls(header: str, body: list[str], cwd: str) -> list[Json]:
    path = _path(header, cwd)
    if header.startswith(_ADD) and all(line.startswith("+") for line in body):
        return [call("Write", {"file_path": path, "content": "".join(f"{line[1:]}\n" for line in body)})]
    if header.startswith(_DELETE) and not body:
        return [file_command("rm", path)]
    if not header.startswith(_UPDATE):
        raise ValueError
    if body and body[0].startswith(_MOVE):
        target = _path(body[0], cwd)
        return [file_command("mv", path, target), _edit(target, body[1:])]
    return [_edit(path, body)]


def _edit(path: str, body: list[str]) -> Json:
    """A line that places a hunk stays on both sides, since an approval must cover where the change goes."""
    old, new = [], []
    for line in body[1:] if body[:1] == ["@@"] else body:
        marked = f" {line}" if line in ("", _END_OF_FILE) or line.startswith("@@") else line
        if marked[0] not in " +-" or line.lstrip().startswith(_MOVE):
            raise ValueError
        if marked[0] != "+":
            old.append(marked[1:])
        if marked[0] != "-":
            new.append(marked[1:])
    return call("Edit", {"file_path": path, "old_string": "\n".join(old), "new_string": "\n".join(new)})


def _path(header: str, cwd: str) -> str:
    """Absolute, since Codex takes `~` and `$HOME` as plain names."""
    path = header.partition(": ")[2]
    if not path or path != path.strip() or "\0" in path:
        raise ValueError
    # Past a link, `..` leads to one place if it is resolved as text, and to another if not.
    whole = os.path.join(cwd, path)
    if os.path.realpath(whole) != os.path.realpath(os.path.normpath(whole)):
        raise ValueError
    return os.path.normpath(whole)
