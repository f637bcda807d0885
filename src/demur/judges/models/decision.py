"""The decision judge: a model that answers bounded questions with probabilities."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

from demur.core.findings import Code
from demur.core.opinion import Claim, Disposition, Judgment
from demur.judges.backends.model import Model
from demur.judges.backends.requests import Choice, ModelError, Proposition, Questionnaire, Reply
from demur.judges.backends.spending import Meter
from demur.judges.models.briefing import PROVENANCE
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput, Objection, Opinion

LIKELY = 0.5
_ROUNDING = 0.005 + 1e-9  # Servers may round each probability to two decimals.


class DecisionJudge:
    def __init__(self, model: Model) -> None:
        self._model = model

    async def assess(self, model_input: ModelInput, order: Sequence[Disposition], meter: Meter) -> Opinion:
        briefing = model_input.briefing
        choice = Choice(
            question=f"{briefing.question} {PROVENANCE}",
            options={each.value: briefing.dispositions[each] for each in order},
            permissive=Disposition.PASS.value,
        )
        sub_judgments = {each.value: Proposition(briefing.claims[each]) for each in briefing.sub_judgments}
        answers = await self._ask(model_input, {"disposition": choice, **sub_judgments}, meter)
        spread = {each.value: answers["disposition"][each] for each in DISPOSITIONS}
        # It cannot point at evidence, so a sub-judgment that it affirms cites all that it saw.
        seen = tuple(model_input.ids.values())
        return Opinion(
            disposition=max(reversed(DISPOSITIONS), key=spread.__getitem__),  # A tie goes to the stricter.
            claims=tuple(Claim(each, seen) for each in briefing.sub_judgments if answers[each] >= LIKELY),
            probabilities=spread | {name: answers[name] for name in sub_judgments},
        )

    async def critique(
        self, model_input: ModelInput, judgments: Sequence[Judgment], meter: Meter
    ) -> list[Objection]:
        claims = [Objection(each, each.cites) for each in judgments if isinstance(each, Claim)]
        doubted = await self._doubts(model_input, claims, "According to {evidence}: {statement}", meter)
        return list(compress(claims, doubted))

    async def review(
        self, model_input: ModelInput, objections: Sequence[Objection], meter: Meter
    ) -> list[bool]:
        return await self._doubts(model_input, objections, "Even given {evidence}: {statement}", meter)

    async def _doubts(
        self, model_input: ModelInput, subjects: Sequence[Objection], template: str, meter: Meter
    ) -> list[bool]:
        statement = model_input.briefing.statement
        questions: dict[str, Proposition | Choice] = {
            f"q{number}": Proposition(
                template.format(evidence=model_input.refer_to(cites), statement=statement(judgment))
            )
            for number, (judgment, cites) in enumerate(subjects, 1)
        }
        answers = await self._ask(model_input, questions, meter) if questions else {}
        return [answers[name] <= LIKELY for name in questions]

    async def _ask(
        self, model_input: ModelInput, questions: dict[str, Proposition | Choice], meter: Meter
    ) -> dict[str, Any]:
        def check(reply: Reply) -> dict[str, Any]:
            if reply.answers.keys() != questions.keys():
                raise ModelError(Code.INVALID_REPLY, "its answers do not match the questions")
            for name, question in questions.items():
                check_answer(question, reply.answers[name])
            return reply.answers

        questionnaire = Questionnaire(state=model_input.state, questions=questions)
        return await self._model.ask(questionnaire, check, meter)


def check_answer(question: Proposition | Choice, answer: float | dict[str, float]) -> None:
    labels = question.options.keys() if isinstance(question, Choice) else None
    if labels != (answer.keys() if isinstance(answer, dict) else None):
        raise ModelError(Code.INVALID_REPLY, "an answer does not give the probabilities asked for")
    probabilities = list(answer.values()) if isinstance(answer, dict) else [answer, 1 - answer]
    if not all(0 <= each <= 1 for each in probabilities):
        raise ModelError(Code.INVALID_REPLY, "a probability is out of range")
    if abs(sum(probabilities) - 1) > _ROUNDING * len(probabilities):
        raise ModelError(Code.INVALID_REPLY, "its probabilities do not add up to 1")
