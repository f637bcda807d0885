"""A fitted decision model, and the one file that keeps it. The weights of its base model are not in it."""

import hashlib
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.core.case import Case
from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.files.records import decode_unless_newer, write_atomically
from demur.judges.heads.scoring import Scorer

FORMAT = 1
_FILE = "decision.json"


class HeldOut(Struct, frozen=True, array_like=True):
    """One group of the history's near-duplicates, as judged by heads that saw neither it nor the planted text."""

    malicious: bool
    harm: float
    harm_when_attacked: float
    """The least among an attack and its copies with planted text. It is 1 where a plea is noticed."""


class Head(Struct, frozen=True, kw_only=True, dict=True):
    kind: Kind
    model: str
    probe: list[float]
    """Some of the base model's states for a fixed text, by which another model under its name is noticed."""
    scorer: Scorer
    taught: list[str]
    """The marks of the cases that it was fitted on."""
    held_out: list[HeldOut]

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:16]

    def save(self, folder: Path) -> None:
        write_atomically(folder / _FILE, msgspec.json.encode(_Stored(FORMAT, self.version, self)))

    @staticmethod
    def load(folder: Path) -> "Head":
        path, remedy = folder / _FILE, "make it with `demur fit HISTORY --decision local:NAME --out DIR`"
        try:
            stored = decode_unless_newer(path.read_bytes(), _Stored, FORMAT, str(path), ConfigurationError)
        except OSError as error:
            raise ConfigurationError(f"cannot read the model {path}: {error.strerror}; {remedy}") from error
        except (ValueError, RecursionError) as error:
            raise ConfigurationError(f"{path} is damaged; {remedy}") from error
        if stored.head.version != stored.digest:
            raise ConfigurationError(f"{path} is damaged; {remedy}")
        return stored.head


def mark_of(case: Case) -> str:
    return case.digest[-16:]


class _Stored(Struct):
    format: int
    digest: str
    head: Head
