"""Reads the `Name: value` runs into which Hayabusa and Chainsaw pack an event for one cell of a table."""

import re

_NAME = r"[A-Za-z][\w-]{0,63}"
_BEFORE_NAME = re.compile(rf"(?: \u00a6 |\r?\n)(?={_NAME}:(?:\s|$))")
_PAIR = re.compile(rf"({_NAME}):(?:\s(.*))?", re.DOTALL)
_QUOTED = re.compile(r"'([^']*)'")
_COUNTER = re.compile(r"[0-9A-Fa-fxTZ{}:. +-]{0,40}|n/a", re.IGNORECASE)


def pairs_in(text: str) -> dict[str, str]:
    """The values by name. Empty if the text is no such run, or repeats a name."""
    pairs: dict[str, str] = {}
    for piece in _BEFORE_NAME.split(text.removeprefix("---\n")):
        pair = _PAIR.fullmatch(piece)
        if not pair or pair[1] in pairs:
            return {}
        value = (pair[2] or "").strip()
        pairs[pair[1]] = quoted[1] if (quoted := _QUOTED.fullmatch(value)) else value
    return pairs


def is_counter(value: str) -> bool:
    """Whether it could be a number, a time or a GUID."""
    return _COUNTER.fullmatch(value) is not None
