"""One model's part in the three turns. Whatever goes wrong becomes a failed evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

from demur.core.errors import DemurError
from demur.core.findings import Code, Finding
from demur.core.opinion import Challenge, Disposition, Evaluation, JudgeInfo, Judgment, Response
from demur.judges.backends.requests import ModelError
from demur.judges.backends.spending import Meter
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput, ModelJudge, Objection
from demur.judges.turns.qualification import Measure


@dataclass(frozen=True)
class ModelRunner:
    info: JudgeInfo
    judge: ModelJudge
    version: str = ""
    held_out: Measure | None = None
    """A fitted model's own measure: any exam might be what it was fitted on."""

    async def assess(
        self, model_input: ModelInput, meter: Meter, order: Sequence[Disposition] = DISPOSITIONS
    ) -> Evaluation:
        try:
            opinion = await self.judge.assess(model_input, order, meter)
            return Evaluation(
                judge=self.info.judge,
                turn=1,
                disposition=opinion.disposition,
                p_pass=opinion.probabilities[Disposition.PASS] if opinion.probabilities else None,
                probabilities=opinion.probabilities,
                claims=opinion.claims,
            )
        except Exception as error:
            return self._failed(1, error)

    async def critique(
        self, model_input: ModelInput, first_turns: Sequence[Evaluation], meter: Meter
    ) -> Evaluation:
        """Sees the others' judgments, but not who made them or how sure they were."""
        authors: dict[Judgment, list[str]] = {}
        for other in first_turns:
            if other.judge != self.info.judge and other.disposition is not None:
                judgments: list[Judgment] = [other.disposition, *other.claims]
                for judgment in judgments:
                    authors.setdefault(judgment, []).append(other.judge)
        try:
            objections = await self.judge.critique(model_input, list(authors), meter) if authors else []
            challenges = (
                Challenge(author, judgment, cites)
                for judgment, cites in objections
                for author in authors[judgment]
            )
            return Evaluation(judge=self.info.judge, turn=2, challenges=tuple(challenges))
        except Exception as error:
            return self._failed(2, error)

    async def review(
        self, model_input: ModelInput, second_turns: Sequence[Evaluation], meter: Meter
    ) -> Evaluation:
        """Sees only the challenges to its own judgments. With none, there is nothing to ask."""
        received = [
            (critique.judge, challenge)
            for critique in second_turns
            for challenge in critique.challenges
            if challenge.author == self.info.judge
        ]
        try:
            objections = [Objection(challenge.judgment, challenge.cites) for _, challenge in received]
            conceded = await self.judge.review(model_input, objections, meter) if objections else []
            responses = (
                Response(challenger, challenge.judgment, concedes)
                for (challenger, challenge), concedes in zip(received, conceded, strict=True)
            )
            return Evaluation(judge=self.info.judge, turn=3, responses=tuple(responses))
        except Exception as error:
            return self._failed(3, error)

    def failure(self, turn: int, code: Code, detail: str) -> Evaluation:
        cause = Finding(code, f"{self.info.judge}, turn {turn}: {detail}")
        return Evaluation(judge=self.info.judge, turn=turn, failed=True, findings=(cause,))

    def _failed(self, turn: int, error: Exception) -> Evaluation:
        if isinstance(error, ModelError):
            return self.failure(turn, error.code, error.detail)
        # Another library's message could quote a key or the model's words.
        detail = str(error) if isinstance(error, DemurError) else type(error).__name__
        return self.failure(turn, Code.JUDGE_FAILED, detail)
