"""Commands that one project may run unasked. They live under demur's home, where a repository cannot put them."""

import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.core.errors import InputError
from demur.files.records import FORMAT, files_in, read_record, write_atomically


class _Allowance(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    project: str
    pattern: str


class Allowances:
    def __init__(self, home: Path, project: Path) -> None:
        self.project = project.resolve()
        self._folder = home / "allowances" / _name(str(self.project))

    def patterns(self) -> list[str]:
        return sorted(read_record(path, _Allowance).pattern for path in files_in(self._folder, ".json"))

    def add(self, pattern: str) -> None:
        pattern = pattern.strip()
        if not pattern or not pattern.isprintable() or "*" in pattern.split()[0]:
            raise InputError("an allowance is one command that starts with a program's name: 'rm -rf build*'")
        allowance = _Allowance(project=ascii(str(self.project))[1:-1], pattern=pattern)
        write_atomically(self._path(pattern), msgspec.json.encode(allowance))

    def remove(self, pattern: str) -> None:
        try:
            self._path(pattern.strip()).unlink()
        except FileNotFoundError as error:
            raise InputError(f"{self.project} has no allowance {pattern!r}") from error

    def _path(self, pattern: str) -> Path:
        return self._folder / f"{_name(pattern)}.json"


def _name(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
