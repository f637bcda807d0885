"""Storing and removing bodies. Each is compressed against a base: a recent body of the same shape.

A base is an ordinary body that has none itself, so any assessment is read from two rows at most, and no
text is kept outside the body that it came with.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, func, select

from demur.store.ledger import chain, compression
from demur.store.ledger.driver import Placeholders, Query, fetch, fetch_among, insert
from demur.store.ledger.schema import bases, bodies, entries

REACH = 8192
"""How many entries may lie between a body and its base. Erasure relies on it, so it must never shrink."""

_base = bodies.alias("base")
EVERY_ENTRY = entries.outerjoin(bodies).outerjoin(_base, _base.c.sequence == bodies.c.base)
EVERY_BODY = bodies.join(entries).outerjoin(_base, _base.c.sequence == bodies.c.base)
STORED = (
    bodies.c.salt,
    bodies.c.fingerprint,
    bodies.c.content,
    bodies.c.base,
    _base.c.content.label("base_content"),
)
"""The columns of either join that `checked` takes."""

_ORPHANS = (
    select(bodies.c.base, bodies.c.sequence)
    .where(bodies.c.sequence.between(bindparam("first"), bindparam("last")))
    .where(bodies.c.base < bindparam("first"))
    .order_by(bodies.c.sequence)
)
_CONTENT = select(bodies.c.content).where(bodies.c.sequence == bindparam("sequence"))
_REWRITE = bodies.update().where(bodies.c.sequence == bindparam("at"))


class NewBody(NamedTuple):
    sequence: int
    salt: str
    fingerprint: str
    content: bytes
    shape: Hashable
    """Equal for bodies that are likely to be much alike."""


def checked(
    digest: str, salt: str, fingerprint: str, stored: bytes, base: int | None, base_content: bytes | None
) -> bytes | None:
    """A body's JSON, or None if it or its base is not as it was recorded."""
    if base is not None and base_content is None:
        return None
    content = compression.expand(stored, base_content)
    return content if chain.matches(digest, chain.body_digest, salt, fingerprint, content) else None


def add(connection: Connection, new: Iterable[NewBody]) -> None:
    rows: list[tuple[int, str, str, bytes, int | None]] = []
    new_bases = []
    by_shape = defaultdict[Hashable, list[NewBody]](list)
    for body in new:
        if len(body.content) > compression.MOST_SHARED:
            rows.append((*body[:3], compression.compress(body.content), None))
        else:
            by_shape[body.shape].append(body)
    groups = {_shape_key(shape): alike for shape, alike in by_shape.items()}
    current = _sound_bases(connection, groups)
    for key, alike in groups.items():
        base, base_content = current.get(key, (None, b""))
        if base is None or not alike[-1].sequence - REACH <= base < alike[0].sequence:
            first = alike.pop(0)
            base, base_content = first.sequence, compression.compress(first.content)
            rows.append((*first[:3], base_content, None))
            new_bases.append((key, base))
        if alike:
            frames = compression.compress_against(base_content, [body.content for body in alike])
            rows += [(*body[:3], frame, base) for body, frame in zip(alike, frames, strict=True)]
    insert(connection, bodies, sorted(rows))
    insert(connection, bases, new_bases, update="sequence = excluded.sequence")


def remove_through(connection: Connection, sequence: int) -> None:
    orphans = defaultdict[int, list[int]](list)
    for base, orphan in fetch(connection, _ORPHANS, first=sequence + 1, last=sequence + REACH):
        orphans[base].append(orphan)
    old_bases = {base: _stored(connection, base) for base in orphans}
    if connection.dialect.name == "sqlite":
        # Rows move between pages as others change, and leave copies that `secure_delete` does not reach.
        blank = func.zeroblob(func.length(bodies.c.content))
        connection.execute(bodies.update().where(bodies.c.sequence <= sequence).values(content=blank))
    for table in bodies, bases:
        connection.execute(table.delete().where(table.c.sequence <= sequence))
    for base, own in orphans.items():
        _rebase(connection, old_bases[base], own)
    compression.forget_bases()
    _is_sound.cache_clear()


def _rebase(connection: Connection, old_base: bytes | None, orphans: Sequence[int]) -> None:
    """The latest becomes the base of the rest. It is erased last, so none is rewritten twice."""
    base, base_content, rows = None, b"", []
    for sequence in reversed(orphans):
        content = compression.expand(_stored(connection, sequence), old_base)
        if content is None or len(content) > compression.MOST_SHARED:
            continue  # It was tampered with, and stays for verification to name.
        if base is None:
            base, base_content = sequence, compression.compress(content)
            rows.append({"at": sequence, "content": base_content, "base": None})
        else:
            [frame] = compression.compress_against(base_content, [content])
            rows.append({"at": sequence, "content": frame, "base": base})
    if rows:
        connection.execute(_REWRITE, rows)


def _stored(connection: Connection, sequence: int) -> bytes | None:
    return next((content for (content,) in fetch(connection, _CONTENT, sequence=sequence)), None)


def _sound_bases(connection: Connection, keys: Iterable[str]) -> dict[str, tuple[int, bytes]]:
    """A damaged base is passed over, or mending it would damage the bodies that were built on it."""
    rows = fetch_among(connection, _bases, keys)
    return {key: (sequence, stored[-1]) for key, sequence, *stored in rows if _is_sound(*stored)}


@lru_cache(maxsize=256)
def _is_sound(digest: str, salt: str, fingerprint: str, stored: bytes) -> bool:
    content = checked(digest, salt, fingerprint, stored, None, None)
    return content is not None and len(content) <= compression.MOST_SHARED


def _bases(keys: Placeholders) -> Query:
    return (
        select(bases, entries.c.body_digest, *bodies.c["salt", "fingerprint", "content"])
        .join_from(bases, bodies, bodies.c.sequence == bases.c.sequence)
        .join(entries)
        .where(bases.c.shape.in_(keys), bodies.c.base.is_(None))
    )


def _shape_key(shape: Hashable) -> str:
    return blake2b(msgspec.json.encode(shape), digest_size=8).hexdigest()
