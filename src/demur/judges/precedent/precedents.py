"""What the precedent judge learned. It is stored, so a change here needs a new format of the fitted judge."""

import hashlib
from functools import cached_property

import msgspec
from msgspec import Struct

from demur.judges.precedent.neighbours import PastCase
from demur.judges.precedent.scoring import Scorer

ALGORITHM = 5
"""Rises with any change to features, scoring or the stored form."""


class Precedents(Struct, frozen=True, kw_only=True, dict=True):
    max_miss: float
    warnings: tuple[str, ...]
    embedding: str
    """The identity of the embedding model."""
    sources: tuple[str, ...]
    benign_rules: tuple[tuple[str, str], ...]
    """Each format and rule that has a benign precedent."""
    scorer: Scorer | None
    """None if the history is too small to calibrate on."""
    threshold: float | None
    """Scores below this pass."""
    past_cases: tuple[PastCase, ...]

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode((ALGORITHM, self))).hexdigest()[:16]
