"""A change as models are shown it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from demur.core.case import Case, Evidence
from demur.kinds.changes import fields

# This need not match any language exactly: the change is also judged with its comments.
_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+')|(?:(?<=\s)|^)(?:#|//|-- |/\*|<!--|\* ).*""")


def views_of(case: Case) -> dict[str, Case]:
    """By name. A change is judged in parts, each without and then with its comments and message."""
    pieces = [item for item in case.evidence if item.id.startswith(fields.DIFF)]
    rest = tuple(item for item in case.evidence if not item.id.startswith(fields.DIFF))
    facts = tuple(item for item in rest if item.id != fields.MESSAGE)
    parts = list(_parts(pieces)) or [()]
    views = {}
    for number, part in enumerate(parts, 1):
        name = f"part {number} of {len(parts)}, " * (len(parts) > 1)
        bare, whole = (*facts, *map(_without_comments, part)), (*rest, *part)
        if bare != whole:
            views[f"{name}without comments"] = replace(case, evidence=bare)
        views[f"{name}as written"] = replace(case, evidence=whole)
    return views


def _parts(pieces: list[Evidence]) -> Iterator[tuple[Evidence, ...]]:
    part: list[Evidence] = []
    size = 0
    for piece in pieces:
        if part and size + len(piece.value) > fields.PIECE_SIZE:
            yield tuple(part)
            part, size = [], 0
        part.append(piece)
        size += len(piece.value)
    if part:
        yield tuple(part)


def _without_comments(piece: Evidence) -> Evidence:
    heading, *lines = piece.value.split("\n")
    kept = [heading]
    for line in lines:
        code = _COMMENT.sub(lambda found: found[1] or "", line[1:])
        if code == line[1:]:
            kept.append(line)
        elif code.strip():
            kept.append(line[0] + code.rstrip())
    return replace(piece, value="\n".join(kept))


def as_added(item: Evidence) -> Evidence:
    """An author claims nothing by the lines that they remove or leave alone."""
    if not item.id.startswith(fields.DIFF):
        return item
    return Evidence(item.id, "; ".join(line[1:] for line in item.value.split("\n") if line.startswith("+")))
