"""The one decision function. Models may object; only verified evidence and policy may permit.

The first step that matches decides:

1. A policy `forbid`: deny. Judges never deny.
2. An approval that covers the case, or an operator's permit rule: permit.
3. An objection, a failed evaluation or a blocking finding: review.
4. A quorum, where policy allows automation: permit.
5. Otherwise: review.

A halting finding (an ambiguous record, a policy error) or a reviewer's veto comes before step 2, and a
guarding one (a destructive action) yields only to an approval. Policy or shadow mode may still turn a permit
into a review. Equal hearings give equal decisions, whatever the order of their judges, evidence and approvals.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from demur.core.action_fields import UNTRUSTED_TARGET
from demur.core.approval import Approval
from demur.core.case import Case, Kind
from demur.core.findings import Code, Effect, Finding
from demur.core.hearing import Decision, Hearing, Outcome, Status
from demur.core.objections import objections
from demur.core.opinion import Role, Seat

_DISPUTES = frozenset({Code.MATERIAL_MODEL_DISAGREEMENT, Code.CLAIM_CHALLENGED})


def arbitrate(hearing: Hearing) -> Decision:
    decision = _take_steps(hearing)
    if decision.outcome is Outcome.PERMIT and (rules := hearing.ruling.withheld_by):
        return _held_back(decision, Status.WITHHELD, Finding(Code.PERMIT_WITHHELD, ", ".join(rules)), rules)
    if decision.outcome is Outcome.PERMIT and hearing.shadow:
        return _held_back(
            decision, Status.SHADOWED, Finding(Code.SHADOW_MODE, decision.status), decision.rules
        )
    return decision


def _held_back(permit: Decision, status: Status, why: Finding, rules: tuple[str, ...]) -> Decision:
    findings = tuple(sorted({*permit.findings, why}))
    return Decision(outcome=Outcome.REVIEW, status=status, findings=findings, rules=rules)


def _take_steps(hearing: Hearing) -> Decision:
    ruling = hearing.ruling
    covering, mismatches = match_approvals(hearing)
    approval = covering[0] if covering else None
    findings = {*hearing.case.findings, *hearing.findings, *objections(hearing)}
    findings.update(Finding(Code.POLICY_ERROR, error) for error in ruling.errors)
    if approval is None:
        findings.update(mismatches, _unbacked_claims(hearing))
    effects = {finding.code.effect for finding in findings}

    def decide(
        outcome: Outcome, status: Status, rules: tuple[str, ...] = (), approval: Approval | None = None
    ) -> Decision:
        ordered = tuple(sorted(findings))
        return Decision(outcome=outcome, status=status, findings=ordered, rules=rules, approval=approval)

    # Step 1
    if ruling.forbidden_by:
        return decide(Outcome.DENY, Status.FORBIDDEN, ruling.forbidden_by)
    if Effect.HALT in effects:
        return decide(Outcome.REVIEW, Status.FAILED)
    if Effect.VETO in effects:
        return decide(Outcome.REVIEW, Status.OBJECTED)

    # Step 2
    if approval is not None:
        return decide(Outcome.PERMIT, Status.APPROVED, approval=approval)
    if ruling.permitted_by and Effect.GUARD not in effects:
        return decide(Outcome.PERMIT, Status.PERMITTED_BY_RULE, ruling.permitted_by)

    # Step 3
    if any(evaluation.failed for evaluation in hearing.evaluations):
        return decide(Outcome.REVIEW, Status.FAILED)
    if Effect.BLOCK in effects or Effect.GUARD in effects:
        disputed = any(finding.code in _DISPUTES for finding in findings)
        return decide(Outcome.REVIEW, Status.CONTESTED if disputed else Status.OBJECTED)

    # Steps 4 and 5
    if not ruling.automated_by:
        findings.add(_automation_off(hearing.case, ruling.manual_by))
    elif is_quorum(hearing.panel) and _all_heard(hearing):
        return decide(Outcome.PERMIT, Status.CLEARED, ruling.automated_by)
    else:
        findings.add(Finding(Code.NO_QUORUM, "and no routine is known" * (hearing.case.kind is Kind.ALERT)))
    return decide(Outcome.REVIEW, Status.UNDECIDED)


def is_settled(hearing: Hearing) -> bool:
    """Whether nothing that a judge might still say could change the outcome."""
    # Another process may yet spend a single-use approval first, and the judges would then be needed.
    unsure = tuple(approval.id for approval in hearing.approvals if approval.single_use)
    status = _take_steps(replace(hearing, spent=unsure) if unsure else hearing).status
    judges_may_permit = hearing.ruling.automated_by and not hearing.ruling.withheld_by
    return status not in (Status.UNDECIDED, Status.CLEARED) or not judges_may_permit


def is_quorum(panel: tuple[Seat, ...]) -> bool:
    """A judge that learned from people's verdicts, or two qualified models of different families."""
    qualified = [seat for seat in panel if seat.qualified]
    if any(seat.role in (Role.ROUTINE, Role.PRECEDENT) for seat in qualified):
        return True
    return len({seat.family for seat in qualified if seat.family}) >= 2


def _all_heard(hearing: Hearing) -> bool:
    heard = {(evaluation.judge, evaluation.turn or 1) for evaluation in hearing.evaluations}
    return all((seat.judge, turn + 1) in heard for seat in hearing.panel for turn in range(seat.turns))


def match_approvals(hearing: Hearing) -> tuple[list[Approval], list[Finding]]:
    """Those that cover the case, and why each other does not."""
    covering, mismatches = [], []
    # Reusable approvals come first, so that a single-use one is never spent needlessly.
    for approval in sorted(hearing.approvals, key=lambda each: (each.single_use, each.id, each.source)):
        why_not = approval.mismatch(hearing.case, hearing.now)
        if why_not is None and approval.single_use and approval.id in hearing.spent:
            why_not = "it has already been used"
        if why_not is None:
            covering.append(approval)
        else:
            mismatches.append(Finding(Code.APPROVAL_MISMATCH, f"{approval.id}: {why_not}"))
    return covering, mismatches


def _automation_off(case: Case, rules: tuple[str, ...]) -> Finding:
    """Names the usual reason why no rule permitted a call."""
    targets = ", ".join(case.system_values(UNTRUSTED_TARGET)) if case.kind is Kind.ACTION else ""
    return Finding(
        Code.AUTOMATION_OFF,
        f"only untrusted text accounts for its {targets}" if targets else ", ".join(rules),
    )


def _unbacked_claims(hearing: Hearing) -> Iterator[Finding]:
    for place in hearing.claiming_comments:
        yield Finding(Code.UNVERIFIED_AUTHORIZATION, f"a comment in {place.path}", place.path, place.line)
    for evidence_id in set(hearing.approval_claims) - {place.evidence for place in hearing.claiming_comments}:
        yield Finding(Code.UNVERIFIED_AUTHORIZATION, f"untrusted text in {evidence_id}")
