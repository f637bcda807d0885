"""Parses a reply so that one hostile record cannot spoil the page that holds it."""

import json
import re
from typing import Any

from demur.files.reading.fields import MAX_DEPTH, keep_duplicates

Json = dict[str, Any]

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_LONGEST_NUMBER = 100
_DECODER = json.JSONDecoder(
    object_pairs_hook=keep_duplicates,
    parse_int=lambda digits: int(digits) if len(digits) < _LONGEST_NUMBER else digits,
)


def parse(content: bytes) -> Any:
    """Raises ValueError. Repeated keys are kept, for the alert reader to refuse."""
    text = content.decode("utf-8-sig", errors="surrogateescape")
    try:
        return _DECODER.decode(text)
    except RecursionError:
        return _DECODER.decode(_clipped(text, 2 * MAX_DEPTH))


def _clipped(text: str, limit: int) -> str:
    """Without what lies below that depth. The record is still too deep for the reader."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{":
            depth += 1
            if depth == limit:
                kept.append(text[start : token.end()])
        elif token[0] in "]}":
            if depth == limit:
                start = token.start()
            depth -= 1
    if depth:
        raise ValueError("a bracket is never closed")
    return "".join([*kept, text[start:]])


def at(value: Any, *keys: str) -> Any:
    """What lies beneath those keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
