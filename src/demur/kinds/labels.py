"""Reads a verdict as people write it. labels.toml holds the words."""

import re
import tomllib
from pathlib import Path

from demur.core.errors import InputError


def word_key(value: str) -> str:
    return re.sub(r"[\s_:,()\-\u2013\u2014]+", "", value).casefold()


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
TESTS, UNSETTLED = (frozenset(map(word_key, _TABLE[name])) for name in ("tests", "unsettled"))
MEANINGS: dict[str, str] = {word_key(word): name for name, words in _TABLE["words"].items() for word in words}
MEANINGS |= dict.fromkeys(TESTS, "test") | dict.fromkeys(UNSETTLED, "undetermined")


def is_malicious(verdict: object) -> bool | None:
    """None means undetermined; anything unfamiliar is refused."""
    text = "" if verdict is None else str(verdict)
    if (meaning := MEANINGS.get(word_key(text))) is None:
        raise unknown_verdict(text)
    return None if meaning == "undetermined" else meaning == "malicious"


def unknown_verdict(text: str, advice: str = "") -> InputError:
    return InputError(
        f"unknown verdict {text[:60]!r}; {advice}use malicious (TP) or benign (FP, benign positive)"
    )
