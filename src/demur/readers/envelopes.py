"""Takes records out of the wrappers that search APIs and exports put round them."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct


class _Envelope(Struct, frozen=True, forbid_unknown_fields=True):
    holds: str
    beside: frozenset[str]


@cache
def _envelopes() -> list[_Envelope]:
    text = Path(__file__).with_name("envelopes.toml").read_bytes()
    return list(msgspec.toml.decode(text, type=dict[str, _Envelope]).values())


def unwrap(document: dict[str, Any], depth: int = 4) -> Iterator[dict[str, Any]]:
    """Yield the records inside, or the document itself.

    A wrapper is recognised only if it has no key but its own. So a key added to an alert can neither
    swap the alert for something nested in it nor make it vanish as an empty page.
    """
    if depth and type(document) is dict:
        for envelope in _envelopes():
            if envelope.holds in document and document.keys() - envelope.beside == {envelope.holds}:
                content = document[envelope.holds]
                records = content if isinstance(content, list) else [content]
                if all(isinstance(record, dict) for record in records):
                    for record in records:
                        yield from unwrap(record, depth - 1)
                    return
    yield document
