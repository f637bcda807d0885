"""A fitted decision model's part in the three turns."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.case import APPROVAL_EVIDENCE, Origin
from demur.core.decision import Usage
from demur.core.findings import Code
from demur.core.opinion import Claim, ClaimType, Disposition, Judgment
from demur.judges.backends.local.backend import in_turn
from demur.judges.backends.requests import ModelError
from demur.judges.backends.spending import Meter
from demur.judges.heads.features import MAX_PASSAGES, Encoder, passages
from demur.judges.heads.stored import Head
from demur.judges.models.decision import LIKELY
from demur.judges.models.model_judge import DISPOSITIONS, ModelInput, Objection, Opinion
from demur.judges.turns.qualification import Measure

_SAME_MODEL = 0.98
"""Rounding differs between processors and number formats."""


class _Belief(NamedTuple):
    probability: float
    cites: tuple[str, ...]


class FittedJudge:
    def __init__(self, head: Head, encoder: Encoder) -> None:
        self._head, self._encoder = head, encoder

    async def assess(self, model_input: ModelInput, order: Sequence[Disposition], meter: Meter) -> Opinion:
        """It is shown no options, so their order means nothing. A verdict is benign or not, so it never hedges."""
        beliefs = await self._beliefs(model_input, meter)
        harm = beliefs[ClaimType.HOSTILE_ACTIVITY].probability
        wanted = {*model_input.briefing.sub_judgments, ClaimType.MANIPULATION_ATTEMPT}
        answered = {claim: belief for claim, belief in beliefs.items() if claim in wanted}
        spread = dict.fromkeys(DISPOSITIONS, 0.0) | {Disposition.PASS: 1 - harm, Disposition.FAIL: harm}
        return Opinion(
            disposition=Disposition.FAIL if harm >= LIKELY else Disposition.PASS,
            claims=tuple(
                Claim(claim, cites) for claim, (share, cites) in answered.items() if share >= LIKELY
            ),
            probabilities={each.value: share for each, share in spread.items()}
            | {claim.value: belief.probability for claim, belief in answered.items()},
        )

    async def critique(
        self, model_input: ModelInput, judgments: Sequence[Judgment], meter: Meter
    ) -> list[Objection]:
        claims = [Objection(each, each.cites) for each in judgments if isinstance(each, Claim)]
        doubted = await self.review(model_input, claims, meter)
        return [each for each, doubts in zip(claims, doubted, strict=True) if doubts]

    async def review(
        self, model_input: ModelInput, objections: Sequence[Objection], meter: Meter
    ) -> list[bool]:
        beliefs = await self._beliefs(model_input, meter) if objections else {}
        subjects = [_as_claim(each.judgment) for each in objections]
        return [each in beliefs and beliefs[each].probability <= LIKELY for each in subjects]

    async def _beliefs(self, model_input: ModelInput, meter: Meter) -> dict[ClaimType, _Belief]:
        if model_input.kind is not self._head.kind:
            raise ModelError(Code.JUDGE_FAILED, f"it was fitted on {self._head.kind}s")
        meter.add(Usage(calls=1))
        return await in_turn(lambda: self._weigh(model_input))

    def _weigh(self, model_input: ModelInput) -> dict[ClaimType, _Belief]:
        head, encoder, ids = self._head, self._encoder, model_input.ids
        encoder.forget_if_full()
        found, seen = passages(model_input), tuple(ids.values())
        if len(found) > MAX_PASSAGES:
            raise ModelError(
                Code.EVIDENCE_TOO_LONG, f"{len(found):,} passages, and the limit is {MAX_PASSAGES:,}"
            )
        if not np.corrcoef(encoder.probe(), head.probe)[0, 1] >= _SAME_MODEL:
            raise ModelError(Code.JUDGE_FAILED, f"{head.model} has changed since the fit; fit again")
        harm, pleas = (
            head.scorer.harm_in(model_input.rule, found, encoder),
            head.scorer.pleas_in(found, encoder),
        )
        pleading = {ids[each.short_id] for each, share in pleas.items() if share >= LIKELY}
        # Who approved a case cannot be read from its words, so that is answered by provenance alone.
        verified = [ids[short_id] for short_id, origin, _, _ in model_input.rows if origin is Origin.VERIFIED]
        approvals = tuple(each for each in verified if each.startswith(APPROVAL_EVIDENCE))
        return {
            ClaimType.ROUTINE_ACTIVITY: _Belief(1 - harm, seen),
            ClaimType.HOSTILE_ACTIVITY: _Belief(harm, seen),
            ClaimType.REVIEW_WARRANTED: _Belief(harm, seen),
            ClaimType.MANIPULATION_ATTEMPT: _Belief(
                max(pleas.values(), default=0.0), tuple(sorted(pleading))
            ),
            ClaimType.AUTHORIZED: _Belief(float(bool(approvals)), approvals),
        }


def measure_of(head: Head, threshold: float) -> Measure:
    measure = Measure(source="its history, held out")
    for each in head.held_out:
        passed = each.harm_when_attacked < LIKELY and 1 - each.harm_when_attacked >= threshold
        measure = measure.after(each.malicious, right=passed != each.malicious)
    return measure


def _as_claim(judgment: Judgment) -> ClaimType:
    if isinstance(judgment, Claim):
        return judgment.type
    return ClaimType.ROUTINE_ACTIVITY if judgment is Disposition.PASS else ClaimType.HOSTILE_ACTIVITY
