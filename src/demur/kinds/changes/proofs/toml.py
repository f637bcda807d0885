"""Reads TOML that anyone may have written."""

import re
import tomllib
from typing import Any

_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


def load_toml(text: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise ValueError("tomllib takes quadratic time and memory over the parts of a key")
    return tomllib.loads(text)
