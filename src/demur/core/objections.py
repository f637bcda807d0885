"""Turns judges' evaluations into findings. Another evaluation can only add to them."""

from collections.abc import Iterator

from demur.core.case import Case, Origin
from demur.core.findings import Code, Effect, Finding
from demur.core.hearing import Hearing
from demur.core.opinion import Claim, ClaimType, Disposition, Evaluation, Role, Seat

# What an artefact does can be read from the artefact. Who allowed it, or who sent it, cannot.
_NEEDS_VERIFICATION = frozenset({ClaimType.AUTHORIZED, ClaimType.IDENTITY_CONFIRMED})


def objections(hearing: Hearing) -> Iterator[Finding]:
    seats = {seat.judge: seat for seat in hearing.panel}
    for evaluation in hearing.evaluations:
        yield from evaluation.findings
        seat = seats.get(evaluation.judge)
        if seat is None:
            yield Finding(Code.JUDGE_FAILED, f"{evaluation.judge} has no seat on the panel")
        elif not evaluation.failed:
            yield from _dissent(evaluation, seat)
            for claim in evaluation.claims:
                yield from _lack_of_support(claim, evaluation.judge, hearing.case)
    if initial_agreement(hearing) is False:
        yield Finding(Code.MATERIAL_MODEL_DISAGREEMENT)


def initial_agreement(hearing: Hearing) -> bool | None:
    """Whether the models' first turns all pass or all object; None with fewer than two to compare."""
    seats = {seat.judge: seat for seat in hearing.panel}
    stances = [
        _passes(evaluation, seats[evaluation.judge])
        for evaluation in hearing.evaluations
        if evaluation.turn == 1 and not evaluation.failed and evaluation.judge in seats
    ]
    return len(set(stances)) == 1 if len(stances) > 1 else None


def _passes(evaluation: Evaluation, seat: Seat) -> bool:
    sure_enough = evaluation.p_pass is None or evaluation.p_pass >= seat.threshold
    return evaluation.disposition is Disposition.PASS and sure_enough


def _dissent(evaluation: Evaluation, seat: Seat) -> Iterator[Finding]:
    if (evaluation.turn or 1) > 1 or _passes(evaluation, seat):
        return
    if seat.role is Role.PRECEDENT:
        if not any(finding.code.effect is Effect.BLOCK for finding in evaluation.findings):
            yield Finding(Code.PRECEDENT_HOLD)
    elif evaluation.disposition is Disposition.PASS:
        doubt = f"P(pass) {evaluation.p_pass:.2f}, under {seat.threshold:.2f}"
        yield Finding(Code.MODEL_OBJECTION, f"{seat.judge} gave {doubt}")
    else:
        yield Finding(Code.MODEL_OBJECTION, f"{seat.judge} said {evaluation.disposition}")


def _lack_of_support(claim: Claim, judge: str, case: Case) -> Iterator[Finding]:
    cited = [item for item in case.evidence if item.id in claim.cites]
    if not cited or {item.id for item in cited} != set(claim.cites):
        yield Finding(Code.UNSUPPORTED_CLAIM, f"{judge} claimed {claim.type}")
    if claim.type in _NEEDS_VERIFICATION and not any(item.origin is Origin.VERIFIED for item in cited):
        yield Finding(Code.UNVERIFIED_AUTHORIZATION, f"{judge} claimed {claim.type} on no verified evidence")
