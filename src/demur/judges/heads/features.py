"""A case as numbers. Each line of evidence is read by itself, so a line that recurs is read only once."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core.case import Origin
from demur.core.errors import ConfigurationError
from demur.judges.backends.local.backend import find_local, state_reader
from demur.judges.models.model_judge import ModelInput
from demur.judges.pattern import GUID

Floats = NDArray[np.float32]

_LONGEST = 300
_KEPT = 10_000
_NOISE = re.compile(rf"{GUID}|\b(?:0x[0-9A-Fa-f]+|[0-9A-Fa-f]{{16,}}|\d{{5,}})\b")
"""Hashes and ids take many tokens, and mean nothing to a model."""


class Passage(NamedTuple):
    short_id: str
    origin: Origin
    text: str


def passages(model_input: ModelInput) -> list[Passage]:
    """Verified evidence is left to the arbiter."""
    return [
        Passage(short_id, origin, f"{field.rpartition('.')[2][-40:]}: {line[start : start + _LONGEST]}")
        for short_id, origin, field, value in model_input.rows
        if origin is not Origin.VERIFIED
        for line in map(_plain, value.splitlines())
        for start in range(0, len(line), _LONGEST)
    ]


def _plain(line: str) -> str:
    return " ".join(re.sub(r"\\+", r"\\", _NOISE.sub("0", line)).split())


class Encoder:
    def __init__(self, name: str) -> None:
        self.checkpoint = find_local(name)
        if self.checkpoint.entailment_label is not None:
            raise ConfigurationError(f"{name} is an entailment model; a head needs a chat model or a T5")
        self._known: dict[str, tuple[int, NDArray[np.float16]]] = {}

    def read(self, texts: Iterable[str]) -> None:
        """Ahead of their use, since many texts together are read faster."""
        unread = [text for text in dict.fromkeys(texts) if text not in self._known]
        if unread:
            self._known.update(zip(unread, state_reader(self.checkpoint).read(unread), strict=True))

    def forget_if_full(self) -> None:
        if len(self._known) > _KEPT:
            self._known.clear()

    def of_texts(self, texts: Sequence[str]) -> Floats:
        self.read(texts)
        return np.array([self._known[text][1].ravel() for text in texts], np.float32)

    def of_case(self, found: Sequence[Passage]) -> Floats:
        """A row for what outsiders wrote, and a row for what the operator's systems did."""
        self.read(each.text for each in found)
        origins = Origin.UNTRUSTED, Origin.SYSTEM
        return np.array(
            [self._pooled({each.text for each in found if each.origin is own}) for own in origins]
        )

    def _pooled(self, texts: set[str]) -> Floats:
        self.read(chosen := sorted(texts) or ["none"])
        counts = np.array([self._known[text][0] for text in chosen], np.float32)
        means, highs, lows = np.array([self._known[text][1] for text in chosen], np.float32).swapaxes(0, 1)
        return np.concatenate([counts @ means / counts.sum(), highs.max(0), lows.min(0)])
