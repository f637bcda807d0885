"""Versioned JSON records. On disk each has its own file, so that writers never lose each other's changes."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from demur.core.errors import ConfigurationError, DemurError, InputError
from demur.files.writing import replace_file

FORMAT = 1
_Record = TypeVar("_Record")


class _Versioned(Struct):
    format: int


def decode_unless_newer(
    content: bytes, kind: type[_Record], newest: int, name: str = "it", error: type[DemurError] = InputError
) -> _Record:
    """The format is read first, so that what a later release wrote is not taken for damage."""
    if (version := msgspec.json.decode(content, type=_Versioned).format) > newest:
        raise error(f"{name} has format {version}, from a newer demur; upgrade demur to read it")
    return msgspec.json.decode(content, type=kind)


def decode_record(content: bytes, kind: type[_Record]) -> _Record:
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).format) != FORMAT:
            raise InputError(f"it has format {version}, and this demur reads {FORMAT}; upgrade demur")
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"its content is not valid: {error}") from error


def read_record(path: Path, kind: type[_Record]) -> _Record:
    try:
        return decode_record(path.read_bytes(), kind)
    except OSError as error:
        raise ConfigurationError(f"{path}: {error.strerror}") from error
    except InputError as error:
        raise ConfigurationError(f"{path}: {error}") from error


def write_atomically(path: Path, content: bytes) -> None:
    """A running gate sees the old content or the new, never a part."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        replace_file(path, content)
    except OSError as error:
        raise ConfigurationError(f"cannot write {path}: {error.strerror}") from error


def files_in(folder: Path, suffix: str = "") -> list[Path]:
    """Visible entries. Unlike a glob, this never takes an unreadable folder for an empty one."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (each decision lists three folders)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise ConfigurationError(f"{folder}: {error.strerror}") from error
    # Office leaves a `~$` lock file beside an open document.
    return [
        folder / name for name in sorted(names) if name.endswith(suffix) and not name.startswith((".", "~$"))
    ]
