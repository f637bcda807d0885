"""Turns judges' evaluations into findings. Another evaluation can only add to them."""

from collections.abc import Iterator

from demur.core.case import APPROVAL_EVIDENCE, Case, Origin
from demur.core.decision import DecisionInputs
from demur.core.findings import Code, Effect, Finding
from demur.core.opinion import Claim, ClaimType, Disposition, Evaluation, JudgeInfo, Judgment, Role


def objections(inputs: DecisionInputs) -> Iterator[Finding]:
    infos = {info.judge: info for info in inputs.panel}
    for evaluation in inputs.evaluations:
        yield from evaluation.findings
        info = infos.get(evaluation.judge)
        if info is None:
            yield Finding(Code.JUDGE_FAILED, f"{evaluation.judge} is not one of the gate's judges")
        elif not evaluation.failed:
            yield from _dissent(evaluation, info)
            for claim in evaluation.claims:
                yield from _lack_of_support(claim, evaluation.judge, inputs.case)
            for challenge in evaluation.challenges:
                subject = f"{challenge.author} on {name_of(challenge.judgment)}"
                yield Finding(Code.CLAIM_CHALLENGED, f"{evaluation.judge} challenged {subject}")
    if initial_agreement(inputs) is False:
        yield Finding(Code.MATERIAL_MODEL_DISAGREEMENT)


def initial_agreement(inputs: DecisionInputs) -> bool | None:
    """Whether the models' first turns all pass or all object; None with fewer than two to compare."""
    if len(inputs.evaluations) < 2:
        return None
    infos = {info.judge: info for info in inputs.panel}
    stances: dict[str, list[bool]] = {}
    for evaluation in inputs.evaluations:
        if evaluation.turn == 1 and not evaluation.failed and evaluation.judge in infos:
            stances.setdefault(evaluation.view, []).append(passes(evaluation, infos[evaluation.judge]))
    compared = [len(set(each)) == 1 for each in stances.values() if len(each) > 1]
    return all(compared) if compared else None


def passes(evaluation: Evaluation, info: JudgeInfo) -> bool:
    sure_enough = evaluation.p_pass is None or evaluation.p_pass >= info.threshold
    consistent = not any(claim.type.adverse for claim in evaluation.claims)
    return evaluation.disposition is Disposition.PASS and sure_enough and consistent


def name_of(judgment: Judgment) -> str:
    return judgment.type if isinstance(judgment, Claim) else judgment


def _dissent(evaluation: Evaluation, info: JudgeInfo) -> Iterator[Finding]:
    unnamed = info.role is Role.ROUTINE and evaluation.routine is None
    if (evaluation.turn or 1) > 1 or (passes(evaluation, info) and not unnamed):
        return
    if info.role in (Role.ROUTINE, Role.PRECEDENT):
        if not any(finding.code.effect is Effect.BLOCK for finding in evaluation.findings):
            yield Finding(Code.NOT_ROUTINE if info.role is Role.ROUTINE else Code.PRECEDENT_HOLD)
    elif evaluation.disposition is not Disposition.PASS:
        yield Finding(Code.MODEL_OBJECTION, f"{info.judge} said {evaluation.disposition}")
    elif adverse := [claim.type for claim in evaluation.claims if claim.type.adverse]:
        yield Finding(Code.MODEL_OBJECTION, f"{info.judge} claimed {adverse[0]}")
    else:
        doubt = f"P(pass) {evaluation.p_pass:.2f}, under {info.threshold:.2f}"
        yield Finding(Code.MODEL_OBJECTION, f"{info.judge} gave {doubt}")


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
