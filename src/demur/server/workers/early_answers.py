"""What the models said of a batch's cases before it was their turn to be decided.

Only the models' answers are kept. All else is worked out again in its turn, and an answer counts only if the
question is then the very same, so a verdict or a reload that came meanwhile is never missed.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from demur.core.arbiter import arbitrate
from demur.core.assessment import Configuration
from demur.core.decision import DecisionInputs

if TYPE_CHECKING:
    from demur.judges.models.briefing import Briefing
    from demur.judges.models.configured import ModelJudges

Answer = tuple[str, msgspec.Raw]
"""A digest of the question, and the case as the models left it."""

_NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)


class EarlyAnswers:
    """Stands in for a pipeline's models, and asks them only what is not yet `known`."""

    def __init__(
        self, models: "ModelJudges", configuration: Configuration, known: Mapping[str, msgspec.Raw]
    ) -> None:
        self.panel, self._models, self._known = models.panel, models, known
        self._configuration = sha256(msgspec.json.encode(configuration)).hexdigest()
        self._given: list[tuple[str, DecisionInputs]] = []

    def judge(self, batch: Sequence[DecisionInputs], briefing: "Briefing") -> list[DecisionInputs]:
        questions = list(map(self._digest, batch))
        earlier = list(map(self._earlier, questions))
        unasked = [inputs for inputs, answer in zip(batch, earlier, strict=True) if answer is None]
        new = iter(self._models.judge(unasked, briefing) if unasked else ())
        answers = [answer or next(new) for answer in earlier]
        self._given = list(zip(questions, answers, strict=True))
        return answers

    def at(self, place: int) -> Answer:
        question, answer = self._given[place]
        return question, msgspec.Raw(msgspec.json.encode(answer))

    def _digest(self, inputs: DecisionInputs) -> str:
        """The time counts only through the trial's decision, which says whether the models need be asked."""
        question = self._configuration, replace(inputs, now=_NO_TIME), arbitrate(inputs)
        return sha256(msgspec.json.encode(question)).hexdigest()

    def _earlier(self, question: str) -> DecisionInputs | None:
        with suppress(KeyError, msgspec.DecodeError):
            return msgspec.json.decode(self._known[question], type=DecisionInputs)
        return None
