"""The one decision function. Models may object; only verified evidence and policy may permit.

The first step that matches decides:

1. A policy `forbid`: deny. Judges never deny.
2. An approval that covers the case, or an operator's permit rule: permit.
3. An objection, a failed evaluation or a blocking finding: review.
4. A quorum, where policy allows automation: permit.
5. Otherwise: review.

A halting finding (an ambiguous record, a policy error) or a reviewer's veto comes before step 2, and a
guarding one (a destructive action) yields only to an approval. Policy or shadow mode may still turn a permit
into a review. Equal inputs give equal decisions, whatever the order of their judges, evidence and approvals.
"""

from collections.abc import Iterator
from functools import lru_cache, partial

from msgspec.structs import replace

from demur.core.approval import Approval
from demur.core.case import UNTRUSTED_TARGET, Case
from demur.core.decision import Decision, DecisionInputs, Outcome, Status
from demur.core.findings import Code, Effect, Finding
from demur.core.objections import objections
from demur.core.opinion import JudgeInfo, Role

_DISPUTES = frozenset({Code.MATERIAL_MODEL_DISAGREEMENT, Code.CLAIM_CHALLENGED})


def arbitrate(inputs: DecisionInputs) -> Decision:
    decision = _take_steps(inputs)
    if decision.outcome is Outcome.PERMIT and (rules := inputs.policy_result.withheld_by):
        return _held_back(decision, Status.WITHHELD, Finding(Code.PERMIT_WITHHELD, ", ".join(rules)), rules)
    if decision.outcome is Outcome.PERMIT and inputs.shadow:
        return _held_back(
            decision, Status.SHADOWED, Finding(Code.SHADOW_MODE, decision.status), decision.rules
        )
    return decision


def _held_back(permit: Decision, status: Status, why: Finding, rules: tuple[str, ...]) -> Decision:
    findings = tuple(sorted({*permit.findings, why}))
    return Decision(outcome=Outcome.REVIEW, status=status, findings=findings, rules=rules)


def _take_steps(inputs: DecisionInputs) -> Decision:
    policy_result = inputs.policy_result
    covering, mismatches = match_approvals(inputs) if inputs.approvals else ([], [])
    approval = covering[0] if covering else None
    findings = {*inputs.case.findings, *inputs.findings, *objections(inputs)}
    for error in policy_result.errors:
        findings.add(Finding(Code.POLICY_ERROR, error))
    if approval is None and (mismatches or inputs.approval_claims or inputs.claiming_comments):
        findings.update(mismatches, _unbacked_claims(inputs))
    effects = {finding.code.effect for finding in findings}

    decide = partial(_decision, findings)

    # Step 1
    if policy_result.forbidden_by:
        return decide(Outcome.DENY, Status.FORBIDDEN, policy_result.forbidden_by)
    if Effect.HALT in effects:
        return decide(Outcome.REVIEW, Status.FAILED)
    if Effect.VETO in effects:
        return decide(Outcome.REVIEW, Status.OBJECTED)

    # Step 2
    if approval is not None:
        return decide(Outcome.PERMIT, Status.APPROVED, approval=approval)
    if policy_result.permitted_by and Effect.GUARD not in effects:
        return decide(Outcome.PERMIT, Status.PERMITTED_BY_RULE, policy_result.permitted_by)

    # Step 3
    if any(evaluation.failed for evaluation in inputs.evaluations):
        return decide(Outcome.REVIEW, Status.FAILED)
    if Effect.BLOCK in effects or Effect.GUARD in effects:
        disputed = any(finding.code in _DISPUTES for finding in findings)
        return decide(Outcome.REVIEW, Status.CONTESTED if disputed else Status.OBJECTED)

    # Steps 4 and 5
    if not policy_result.automated_by:
        findings.add(_automation_off(inputs.case, policy_result.manual_by))
    elif is_quorum(inputs.panel) and _all_answered(inputs):
        return decide(Outcome.PERMIT, Status.CLEARED, policy_result.automated_by)
    else:
        findings.add(Finding(Code.NO_QUORUM, "and no routine is known" * inputs.case.kind.is_event))
    return decide(Outcome.REVIEW, Status.UNDECIDED)


def _decision(
    findings: set[Finding],
    outcome: Outcome,
    status: Status,
    rules: tuple[str, ...] = (),
    approval: Approval | None = None,
) -> Decision:
    ordered = tuple(sorted(findings))
    return Decision(outcome=outcome, status=status, findings=ordered, rules=rules, approval=approval)


def is_settled(inputs: DecisionInputs) -> bool:
    """Whether nothing that a judge might still say could change the outcome."""
    # Another process may yet spend a single-use approval first, and the judges would then be needed.
    unsure = tuple(approval.id for approval in inputs.approvals if approval.single_use)
    status = _take_steps(replace(inputs, spent=unsure) if unsure else inputs).status
    judges_may_permit = inputs.policy_result.automated_by and not inputs.policy_result.withheld_by
    return status not in (Status.UNDECIDED, Status.CLEARED) or not judges_may_permit


@lru_cache(maxsize=64)
def is_quorum(panel: tuple[JudgeInfo, ...]) -> bool:
    """A judge that learned from people's verdicts, or two qualified models of different families."""
    qualified = [info for info in panel if info.qualified]
    if any(info.role in (Role.ROUTINE, Role.PRECEDENT) for info in qualified):
        return True
    return len({info.family for info in qualified if info.family}) >= 2


def _all_answered(inputs: DecisionInputs) -> bool:
    judged = {(evaluation.judge, evaluation.turn or 1) for evaluation in inputs.evaluations}
    return all((info.judge, turn + 1) in judged for info in inputs.panel for turn in range(info.turns))


def match_approvals(inputs: DecisionInputs) -> tuple[list[Approval], list[Finding]]:
    """Those that cover the case, and why each other does not."""
    covering, mismatches = [], []
    # Reusable approvals come first, so that a single-use one is never spent needlessly.
    for approval in sorted(inputs.approvals, key=lambda each: (each.single_use, each.id, each.source)):
        why_not = approval.mismatch(inputs.case, inputs.now)
        if why_not is None and approval.single_use and approval.id in inputs.spent:
            why_not = "it has already been used"
        if why_not is None:
            covering.append(approval)
        else:
            mismatches.append(Finding(Code.APPROVAL_MISMATCH, f"{approval.id}: {why_not}"))
    return covering, mismatches


def counted_approvals(inputs: DecisionInputs) -> list[Approval]:
    """Each person's first, and their first of this very case, which lifts more. The policy has no say in this."""
    covering = match_approvals(inputs)[0][::-1]
    first = {each.approver.casefold(): each for each in covering}
    exact = {each.approver.casefold(): each for each in covering if each.scope.case}
    return [*first.values(), *(each for each in exact.values() if each not in first.values())]


def _automation_off(case: Case, rules: tuple[str, ...]) -> Finding:
    """Names the usual reason why no rule permitted a call."""
    targets = ", ".join(case.system_values(UNTRUSTED_TARGET)) if case.kind.is_call else ""
    return Finding(
        Code.AUTOMATION_OFF,
        f"only untrusted text accounts for its {targets}" if targets else ", ".join(rules),
    )


def _unbacked_claims(inputs: DecisionInputs) -> Iterator[Finding]:
    for place in inputs.claiming_comments:
        yield Finding(Code.UNVERIFIED_AUTHORIZATION, f"a comment in {place.path}", place.path, place.line)
    for evidence_id in set(inputs.approval_claims) - {place.evidence for place in inputs.claiming_comments}:
        yield Finding(Code.UNVERIFIED_AUTHORIZATION, f"untrusted text in {evidence_id}")
