"""What an agent's session has written, downloaded and read. Each note is a file, so calls may overlap."""

import hashlib
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from demur.files.records import FORMAT, files_in, read_record, write_atomically

Subject = Literal["file", "made", "branch", "secret", "unpacked", "package", "planted"]


class Note(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    text: str = ""
    own: bool = False
    """Of a file: the session made it, or git could have restored it when the session first changed it."""


class Session:
    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing outlives one command."""
        self._folder = folder
        self._fresh: dict[tuple[Subject, str], Note] = {}

    def get(self, subject: Subject, name: str = "") -> Note | None:
        if (note := self._fresh.get((subject, name))) or self._folder is None:
            return note
        path = _path(self._folder, subject, name)
        return read_record(path, Note) if path.exists() else None

    def copy(self) -> "Session":
        """For a trial, whose notes are thrown away."""
        trial = Session(self._folder)
        trial._fresh = dict(self._fresh)
        return trial

    def is_fresh(self, subject: Subject, name: str = "") -> bool:
        return (subject, name) in self._fresh

    def fresh(self, subject: Subject) -> dict[str, Note]:
        """What was noted during this very call, so that the disk does not show it yet."""
        return {name: note for (about, name), note in self._fresh.items() if about == subject}

    def all(self, subject: Subject) -> list[Note]:
        fresh = self.fresh(subject)
        if self._folder is None:
            return list(fresh.values())
        replaced = {_path(self._folder, subject, name) for name in fresh}
        stored = [path for path in files_in(self._folder / subject) if path not in replaced]
        return [*fresh.values(), *(read_record(path, Note) for path in stored)]

    def put(self, subject: Subject, name: str = "", *, text: str = "", own: bool = False) -> None:
        self._fresh[subject, name] = Note(text=text, own=own)

    def save(self) -> None:
        """Before the call is decided, since a person may let a held call run without telling the gate."""
        for (subject, name), note in self._fresh.items():
            if self._folder:
                write_atomically(_path(self._folder, subject, name), msgspec.json.encode(note))


def _path(folder: Path, subject: Subject, name: str) -> Path:
    return folder / subject / hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
