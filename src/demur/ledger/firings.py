"""Counts kept by the hour of their events, under digests of what was counted."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import msgspec
from sqlalchemy import Connection, Select, bindparam, select

from demur.ledger.driver import fetch, upsert
from demur.ledger.schema import firings

_CHUNK = 512


def key(hour: int, subject: object) -> str:
    """The hour comes first, so that a stream's rows lie together and old ones are one range."""
    return f"{max(hour, 0):07x}{blake2b(msgspec.json.encode(subject), digest_size=10).hexdigest()}"


def read(connection: Connection, keys: Iterable[str]) -> dict[str, bytes]:
    wanted = list(keys)
    found: dict[str, bytes] = {}
    for start in range(0, len(wanted), _CHUNK):
        some = wanted[start : start + _CHUNK]
        some += [""] * (
            (1 << (len(some) - 1).bit_length()) - len(some)
        )  # So that few statements are compiled.
        found.update(fetch(connection, _among(len(some)), **{f"key{n}": each for n, each in enumerate(some)}))
    return found


def write(connection: Connection, rows: Mapping[str, bytes]) -> None:
    upsert(connection, firings, sorted(rows.items()))


def forget(connection: Connection, before: datetime) -> None:
    """A digest of a rule and a host's name can be guessed, so these go with the evidence."""
    connection.execute(firings.delete().where(firings.c.key < f"{int(before.timestamp()) // 3600:07x}"))


@lru_cache(maxsize=16)
def _among(count: int) -> Select[*tuple[Any, ...]]:
    return select(firings).where(firings.c.key.in_([bindparam(f"key{n}") for n in range(count)]))
