"""What fitting learned, and its one file."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from demur.core.errors import ConfigurationError
from demur.files.writing import replace_file
from demur.judges.precedent.neighbours import PastCase
from demur.judges.precedent.scoring import Scorer

ALGORITHM = 5
"""Rises with any change to features, scoring or the stored form."""

_FILE = "judge.msgpack"


class _Stored(Struct):
    algorithm: int
    digest: str
    content: msgspec.Raw


class Fitted(Struct, frozen=True, kw_only=True, dict=True):
    max_miss: float
    warnings: tuple[str, ...]
    embedding: str
    """The identity of the embedding model."""
    sources: tuple[str, ...]
    benign_rules: tuple[tuple[str, str], ...]
    """Each format and rule that has a benign precedent."""
    scorer: Scorer | None
    """None if the history is too small to calibrate on."""
    threshold: float | None
    """Scores below this pass."""
    past_cases: tuple[PastCase, ...]

    @property
    def formats(self) -> set[str]:
        return {source.partition("@")[0] for source in self.sources}

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode((ALGORITHM, self))).hexdigest()[:16]

    def encode(self) -> bytes:
        stored = _Stored(ALGORITHM, self.version, msgspec.Raw(msgspec.msgpack.encode(self)))
        return msgspec.msgpack.encode(stored)

    def save(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            replace_file(folder / _FILE, self.encode())
        except OSError as error:
            raise ConfigurationError(f"cannot save the fitted judge in {folder}: {error.strerror}") from error

    @staticmethod
    def is_in(path: Path) -> bool:
        """Any other folder holds exports."""
        return path.is_dir() and any(path.glob("*.msgpack"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / _FILE
        try:
            return cls.decode(path.read_bytes(), str(path), "run `demur fit` again")
        except OSError as error:
            raise ConfigurationError(f"cannot read the fitted judge {path}: {error.strerror}") from error

    @classmethod
    def decode(cls, content: bytes, name: str, remedy: str) -> Self:
        damaged = ConfigurationError(f"{name} is damaged; {remedy}")
        try:
            stored = msgspec.msgpack.decode(content, type=_Stored)
            if stored.algorithm != ALGORITHM:
                age = "a newer" if stored.algorithm > ALGORITHM else "an older"
                raise ConfigurationError(f"{name} was fitted by {age} demur; {remedy}")
            fitted = msgspec.msgpack.decode(stored.content, type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged from error
        if fitted.version != stored.digest:
            raise damaged
        return fitted
