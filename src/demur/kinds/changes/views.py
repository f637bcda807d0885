"""A change as models are shown it."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from demur.core.case import Case, Evidence
from demur.kinds.changes import fields

T = TypeVar("T")

# This need not match any language exactly: the change is also judged with its comments.
_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+')|(?:(?<=\s)|^)(?:#|//|-- |/\*|<!--|\* ).*""")


def views_of(case: Case) -> dict[str, Case]:
    """By name. A change is judged in parts, each without and then with its comments and message."""
    pieces = [item for item in case.evidence if item.id.startswith(fields.DIFF)]
    rest = tuple(item for item in case.evidence if not item.id.startswith(fields.DIFF))
    facts = tuple(item for item in rest if item.id != fields.MESSAGE)
    parts = runs_within(fields.PIECE_SIZE, pieces, lambda piece: len(piece.value))
    views = {}
    for number, part in enumerate(parts, 1):
        name = f"part {number} of {len(parts)}, " * (len(parts) > 1)
        bare, whole = (*facts, *map(_without_comments, part)), (*rest, *part)
        if bare != whole:
            views[f"{name}without comments"] = replace(case, evidence=bare)
        views[f"{name}as written"] = replace(case, evidence=whole)
    return views


def runs_within(limit: int, items: Iterable[T], size_of: Callable[[T], int]) -> list[list[T]]:
    """The items in order, in at least one run. An item over the limit has a run to itself."""
    runs: list[list[T]] = [[]]
    total = 0
    for item in items:
        size = size_of(item)
        if runs[-1] and total + size > limit:
            runs.append([])
            total = 0
        runs[-1].append(item)
        total += size
    return runs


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
