"""Things that one project may do unasked. They live under demur's home, where a repository cannot put them."""

import hashlib
import re
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from demur.core.errors import InputError
from demur.files.records import FORMAT, files_in, read_record, write_atomically
from demur.kinds.actions.bounds import TOOL, Shell
from demur.kinds.actions.manifest import Manifest, Tool

TOOL_NAME = re.compile(r"[\w.:/-][\w.:/*-]{0,127}")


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

    def added_to(self, manifest: Manifest) -> Manifest:
        patterns = self.patterns()
        tools = {each.removeprefix(TOOL): Tool(targets=[]) for each in patterns if each.startswith(TOOL)}
        more = {name: tool for name, tool in tools.items() if name not in manifest.tools}
        return replace(manifest, shell=manifest.shell.granting(patterns), tools=manifest.tools | more)

    def add(self, pattern: str) -> None:
        pattern = pattern.strip()
        try:
            Shell().granting([pattern])
        except ValueError as error:
            raise InputError(str(error)) from error
        if pattern.startswith(TOOL) and not TOOL_NAME.fullmatch(pattern.removeprefix(TOOL)):
            raise InputError("give a tool's name, or how such names start: 'mcp__docs__*'")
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
