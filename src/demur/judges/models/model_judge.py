"""What the protocol asks of a judge that is a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from demur.core.opinion import Claim, Disposition, Judgment
from demur.judges.backends.spending import Meter
from demur.judges.models.model_input import ModelInput

DISPOSITIONS = tuple(Disposition)


@dataclass(frozen=True)
class Opinion:
    disposition: Disposition
    claims: tuple[Claim, ...] = ()
    probabilities: dict[str, float] | None = None
    """From a decision model: each disposition's and each sub-judgment's."""


class Objection(NamedTuple):
    """A judgment, and the evidence cited against it."""

    judgment: Judgment
    cites: tuple[str, ...]


class ModelJudge(Protocol):
    """Each method is one stateless call, and raises ModelError if it gets no valid reply."""

    async def assess(self, model_input: ModelInput, order: Sequence[Disposition], meter: Meter) -> Opinion:
        """Turn 1, with the dispositions offered in this order."""

    async def critique(
        self, model_input: ModelInput, judgments: Sequence[Judgment], meter: Meter
    ) -> list[Objection]:
        """Turn 2: challenge any of the other models' judgments."""

    async def review(
        self, model_input: ModelInput, objections: Sequence[Objection], meter: Meter
    ) -> list[bool]:
        """Turn 3: whether it concedes each challenge to its own judgments."""
