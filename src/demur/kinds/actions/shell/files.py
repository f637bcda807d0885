"""The files of a session: which of them could be lost, and what is in those that it wrote."""

import posixpath
import re
from pathlib import Path

from demur.kinds.actions.shell.paths import Paths, is_glob
from demur.kinds.actions.shell.repository import Repository
from demur.kinds.actions.shell.session import Note, Session
from demur.kinds.actions.shell.types import DOWNLOADED, MAX_LENGTH, UNKNOWN

_DEEPEST = 32
# A suffix that no interpreter is given. The text of any other file is kept, in case it is run.
_INERT = re.compile(r"\.(?:md|rst|css|s[ac]ss|html|svg|csv|lock|ya?ml|toml|tf|java|[ch](?:pp)?)$")


class Files:
    """Every path here is absolute and resolved."""

    def __init__(self, paths: Paths, session: Session) -> None:
        self._paths, self._session = paths, session
        self.repository = Repository(paths.project)

    def write(self, path: str, text: str, *, append: bool = False) -> None:
        if UNKNOWN in path or is_glob(path):
            return
        earlier = self._session.get("file", path)
        if append:
            text = f"{self.text_of(path) or _on_disk(path) or ''}\n{text}"
        if DOWNLOADED in text:
            text = DOWNLOADED
        elif len(text) > MAX_LENGTH or _INERT.search(path):
            text = UNKNOWN
        if path.endswith("/package.json"):
            self._session.put("package", path, text=path)
        self._session.put("file", path, text=text, own=earlier.own if earlier else self._can_restore(path))

    def written(self) -> list[tuple[str, str]]:
        """In this call, with their text."""
        return [(path, note.text) for path, note in self._session.fresh("file").items()]

    def keep(self, path: str) -> None:
        """Somebody's work has been moved here, so neither it nor a folder above it is the session's to remove."""
        for each in _upwards(path):
            if (note := self._session.get("file", each)) or each == path:
                self._session.put("file", each, text=note.text if note else "")

    def text_of(self, path: str) -> str | None:
        """None unless the session wrote it."""
        if any(note.text == DOWNLOADED for note in self._notes(path)):
            return DOWNLOADED
        if (note := self._session.get("file", path)) is None:
            return None
        written = None if self._session.is_fresh("file", path) else _on_disk(path)
        return note.text if written is None else written

    def copy_of(self, path: str) -> str:
        text = self.text_of(path)
        return _on_disk(path) or UNKNOWN if text is None else text

    def is_new_folder(self, path: str) -> bool:
        note = self._session.get("file", path)
        return note is not None and note.own and not note.text.strip() and not _looks_like_a_file(path)

    def is_own(self, path: str) -> bool:
        if note := self._session.get("file", path):
            return note.own and (_looks_like_a_file(path) or self._can_see())
        # A folder that seems new might only be out of the gate's sight.
        return self._can_see() and any(note.own for note in self._notes(path)[:1])

    def can_go(self, path: str, *, with_contents: bool) -> bool:
        """Whether removing it loses nobody's work."""
        if UNKNOWN in path or is_glob(path) or not self._paths.is_bounded:
            return False
        if self._session.get("file", path) or self.is_own(path):
            return self.is_own(path)
        if not self._paths.in_project(path) or self._paths.is_secret(path):
            return False
        return (_looks_like_a_file(path) or not with_contents) and self._can_restore(path)

    def _can_restore(self, path: str) -> bool:
        return not posixpath.lexists(path) or self.repository.can_restore(path)

    def _can_see(self) -> bool:
        return posixpath.isdir(self._paths.project)

    def _notes(self, path: str) -> list[Note]:
        """Its own and its folders', nearest first."""
        return [note for each in _upwards(path) if (note := self._session.get("file", each))]


def _upwards(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(min(len(parts), _DEEPEST), 1, -1)]


def _looks_like_a_file(path: str) -> bool:
    return posixpath.isfile(path) if posixpath.lexists(path) else bool(posixpath.splitext(path)[1])


def _on_disk(path: str) -> str | None:
    """Empty for a compiled program."""
    try:
        if not posixpath.isfile(path):
            return None
        with Path(path).open("rb") as file:
            content = file.read(MAX_LENGTH + 1)
    except OSError:
        return None
    if content.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe")):
        return ""
    return UNKNOWN if len(content) > MAX_LENGTH else content.decode(errors="replace")
