"""TOML that a user wrote."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from demur.core.errors import ConfigurationError

_DEEPEST = 64
# tomllib's time and memory are quadratic in the parts of a dotted key.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{_DEEPEST}}}""")

_Form = TypeVar("_Form")


def read_toml(path: Path, form: type[_Form], what: str) -> _Form:
    """`what` completes "not ...", should the file not fit its form."""
    try:
        return msgspec.convert(parse_toml(path.read_bytes()), form)
    except OSError as error:
        raise ConfigurationError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise ConfigurationError(f"{path}: not {what}: {error}") from error


def parse_toml(content: bytes) -> dict[str, Any]:
    """Whatever is wrong with it, the error is a ValueError."""
    text = content.decode("utf-8-sig")
    if _DEEP_KEY.search(text):
        raise ValueError(f"a key has more than {_DEEPEST} parts")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
