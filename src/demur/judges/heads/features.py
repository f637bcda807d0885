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

MAX_PASSAGES = 1000

_LONGEST, _OVERLAP = 300, 40
_LONGEST_NAME = 80
_KEPT = 10_000
_PROBE = "command: list the files, then remove them"
_IDS = re.compile(rf"{GUID}|\b[0-9A-Fa-f]{{16,}}\b")
"""Hashes and ids take many tokens, and mean nothing to a model."""


class Passage(NamedTuple):
    short_id: str
    origin: Origin
    field: str
    text: str


def passages(model_input: ModelInput) -> list[Passage]:
    """Verified evidence is left to the arbiter."""
    found = []
    for short_id, origin, field, value in model_input.rows:
        lines, name = [*filter(None, map(_plain, value.splitlines()))], field.rpartition(".")[2][-40:]
        # A name like this may be an attacker's text.
        if origin is Origin.UNTRUSTED and (len(field) > _LONGEST_NAME or " " in field):
            lines.append(_plain(field))
        found += [
            Passage(short_id, origin, field, f"{name}: {line[start : start + _LONGEST]}")
            for line in lines or [""]
            for start in range(0, max(1, len(line) - _OVERLAP), _LONGEST - _OVERLAP)
            if origin is not Origin.VERIFIED
        ]
    return found


def _plain(line: str) -> str:
    return " ".join(re.sub(r"\\+", r"\\", _IDS.sub("<hex>", line)).split())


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

    def probe(self) -> list[float]:
        return [round(each, 3) for each in self.of_texts([_PROBE])[0, -256:].tolist()]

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
