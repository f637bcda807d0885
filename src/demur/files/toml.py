"""TOML that a user wrote."""

import re
import tomllib
from typing import Any

_DEEPEST = 64
# tomllib's time and memory are quadratic in the parts of a dotted key.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{_DEEPEST}}}""")


def parse_toml(content: bytes) -> dict[str, Any]:
    """Whatever is wrong with it, the error is a ValueError."""
    text = content.decode("utf-8-sig")
    if _DEEP_KEY.search(text):
        raise ValueError(f"a key has more than {_DEEPEST} parts")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
