"""A fitted decision model, and the one file that keeps it. The weights of its base model are not in it."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.files.records import decode_unless_newer, write_atomically
from demur.judges.heads.linear import Linear

FORMAT = 1
PROBE = "command: list the files, then remove them"
_FILE = "decision.json"


class HeldOut(Struct, frozen=True, array_like=True):
    """One case of the history, as judged by heads that saw neither its like nor the plea."""

    malicious: bool
    harm: float
    pleading: bool
    """Whether it was taken for an attempt to persuade."""
    harm_with_plea: float
    plea_noticed: bool


class Head(Struct, frozen=True, kw_only=True, dict=True):
    format: int = FORMAT
    kind: Kind
    model: str
    probe: list[float]
    """Some of the base model's states for a fixed text, by which another model under its name is noticed."""
    harm: Linear
    """Of a case."""
    pleading: Linear
    """Of one passage."""
    held_out: list[HeldOut]

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:16]

    def save(self, folder: Path) -> None:
        write_atomically(folder / _FILE, msgspec.json.encode(_Stored(FORMAT, self.version, self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        path, remedy = folder / _FILE, "make it with `demur fit HISTORY --decision local:NAME --out DIR`"
        try:
            stored = decode_unless_newer(path.read_bytes(), _Stored, FORMAT, str(path), ConfigurationError)
        except OSError as error:
            raise ConfigurationError(f"cannot read the model {path}: {error.strerror}; {remedy}") from error
        except (ValueError, RecursionError) as error:
            raise ConfigurationError(f"{path} is damaged; {remedy}") from error
        if not isinstance(stored.head, cls) or stored.head.version != stored.digest:
            raise ConfigurationError(f"{path} is damaged; {remedy}")
        return stored.head


class _Stored(Struct):
    format: int
    digest: str
    head: Head
