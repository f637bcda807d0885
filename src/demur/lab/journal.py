"""A file that gains a line as each answer arrives, so that a killed or repeated run asks nothing twice."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from demur.core.errors import InputError

FORMAT = 1
_LINE_START = b'{"format":'


class JournalLine(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    key: str


L = TypeVar("L", bound=JournalLine)


class Journal(Generic[L]):
    def __init__(self, path: Path, kind: type[L]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._kind = path, kind

    def append(self, lines: Iterable[L]) -> None:
        with self._path.open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(lines))

    def recover(self) -> list[L]:
        """Every whole line. One that a kill cut short is removed."""
        if not self._path.exists():
            return []
        content = self._path.read_bytes()
        whole = content[: content.rfind(b"\n") + 1]
        foreign = f"{self._path} is not a file of {self._path.stem}"
        if not _LINE_START.startswith(content[len(whole) :][: len(_LINE_START)]):
            raise InputError(f"{foreign}; choose another --out")
        try:
            lines = msgspec.json.Decoder(self._kind).decode_lines(whole)
        except msgspec.DecodeError as error:
            raise InputError(f"{foreign} ({error}); choose another --out") from error
        if any(line.format > FORMAT for line in lines):
            raise InputError(f"{self._path} is from a newer demur")
        with self._path.open("r+b") as file:
            file.truncate(len(whole))
        return lines


def key_of(*asked: object) -> str:
    return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:32]
