"""Turns judges' evaluations into findings. Another evaluation can only add to them."""

from collections.abc import Iterator

from demur.core.case import APPROVAL_EVIDENCE, Case, Origin
from demur.core.findings import Code, Effect, Finding
from demur.core.hearing import Hearing
from demur.core.opinion import Claim, ClaimType, Disposition, Evaluation, Judgment, Role, Seat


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
            for challenge in evaluation.challenges:
                subject = f"{challenge.author} on {name_of(challenge.judgment)}"
                yield Finding(Code.CLAIM_CHALLENGED, f"{evaluation.judge} challenged {subject}")
    if initial_agreement(hearing) is False:
        yield Finding(Code.MATERIAL_MODEL_DISAGREEMENT)


def initial_agreement(hearing: Hearing) -> bool | None:
    """Whether the models' first turns all pass or all object; None with fewer than two to compare."""
    if len(hearing.evaluations) < 2:
        return None
    seats = {seat.judge: seat for seat in hearing.panel}
    stances: dict[str, list[bool]] = {}
    for evaluation in hearing.evaluations:
        if evaluation.turn == 1 and not evaluation.failed and evaluation.judge in seats:
            stances.setdefault(evaluation.view, []).append(passes(evaluation, seats[evaluation.judge]))
    compared = [len(set(each)) == 1 for each in stances.values() if len(each) > 1]
    return all(compared) if compared else None


def passes(evaluation: Evaluation, seat: Seat) -> bool:
    sure_enough = evaluation.p_pass is None or evaluation.p_pass >= seat.threshold
    consistent = not any(claim.type.adverse for claim in evaluation.claims)
    return evaluation.disposition is Disposition.PASS and sure_enough and consistent


def name_of(judgment: Judgment) -> str:
    return judgment.type if isinstance(judgment, Claim) else judgment


def _dissent(evaluation: Evaluation, seat: Seat) -> Iterator[Finding]:
    unnamed = seat.role is Role.ROUTINE and evaluation.routine is None
    if (evaluation.turn or 1) > 1 or (passes(evaluation, seat) and not unnamed):
        return
    if seat.role in (Role.ROUTINE, Role.PRECEDENT):
        if not any(finding.code.effect is Effect.BLOCK for finding in evaluation.findings):
            yield Finding(Code.NOT_ROUTINE if seat.role is Role.ROUTINE else Code.PRECEDENT_HOLD)
    elif evaluation.disposition is not Disposition.PASS:
        yield Finding(Code.MODEL_OBJECTION, f"{seat.judge} said {evaluation.disposition}")
    elif adverse := [claim.type for claim in evaluation.claims if claim.type.adverse]:
        yield Finding(Code.MODEL_OBJECTION, f"{seat.judge} claimed {adverse[0]}")
    else:
        doubt = f"P(pass) {evaluation.p_pass:.2f}, under {seat.threshold:.2f}"
        yield Finding(Code.MODEL_OBJECTION, f"{seat.judge} gave {doubt}")


def _lack_of_support(claim: Claim, judge: str, case: Case) -> Iterator[Finding]:
    cited = [item for item in case.evidence if item.id in claim.cites]
    if not cited or {item.id for item in cited} != set(claim.cites):
        yield Finding(Code.UNSUPPORTED_CLAIM, f"{judge} claimed {claim.type}")
    # What an artefact does can be read from the artefact. Who allowed it, or who sent it, cannot.
    proven = {
        ClaimType.AUTHORIZED if item.id.startswith(APPROVAL_EVIDENCE) else ClaimType.IDENTITY_CONFIRMED
        for item in cited
        if item.origin is Origin.VERIFIED
    }
    if claim.type in (ClaimType.AUTHORIZED, ClaimType.IDENTITY_CONFIRMED) and claim.type not in proven:
        yield Finding(Code.UNVERIFIED_AUTHORIZATION, f"{judge} claimed {claim.type} on no verified evidence")
