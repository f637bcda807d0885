"""What fitting learned, and its one file."""

import hashlib
import os
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from demur.core.errors import ConfigurationError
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

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode((ALGORITHM, self))).hexdigest()[:16]

    def save(self, folder: Path) -> None:
        stored = _Stored(ALGORITHM, self.version, msgspec.Raw(msgspec.msgpack.encode(self)))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                draft = Path(scratch, _FILE)
                with draft.open("wb") as file:
                    file.write(msgspec.msgpack.encode(stored))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(folder / _FILE)
        except OSError as error:
            raise ConfigurationError(f"cannot save the fitted judge in {folder}: {error.strerror}") from error

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / _FILE
        damaged = ConfigurationError(f"{path} is damaged; run `demur fit` again")
        try:
            stored = msgspec.msgpack.decode(path.read_bytes(), type=_Stored)
            if stored.algorithm != ALGORITHM:
                age = "a newer" if stored.algorithm > ALGORITHM else "an older"
                raise ConfigurationError(f"{path} was fitted by {age} demur; run `demur fit` again")
            fitted = msgspec.msgpack.decode(stored.content, type=cls)
        except OSError as error:
            raise ConfigurationError(f"cannot read the fitted judge {path}: {error.strerror}") from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged from error
        if fitted.version != stored.digest:
            raise damaged
        return fitted
