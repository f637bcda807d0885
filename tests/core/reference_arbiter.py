"""The arbiter's five steps, written as naively as possible and sharing no logic with the real one."""

from itertools import combinations

from demur.core.findings import Code, Effect, Finding


def reference_outcome(inputs):
    policy_result = inputs.policy_result
    findings = [*inputs.case.findings, *inputs.findings]
    findings += [finding for evaluation in inputs.evaluations for finding in evaluation.findings]
    effects = [finding.code.effect for finding in findings]
    if policy_result.forbidden_by:
        return "deny"
    if (
        inputs.shadow
        or policy_result.withheld_by
        or policy_result.errors
        or Effect.HALT in effects
        or Effect.VETO in effects
    ):
        return "review"
    if (policy_result.permitted_by and Effect.GUARD not in effects) or any(
        covers(approval, inputs) for approval in inputs.approvals
    ):
        return "permit"
    if Effect.BLOCK in effects or Effect.GUARD in effects or inputs.approval_claims:
        return "review"
    if not all(content(info, inputs) for info in inputs.panel):
        return "review"
    qualified = [info for info in inputs.panel if info.qualified]
    precedent = any(info.role in ("routine", "precedent") for info in qualified)
    pair = any(a.family and b.family and a.family != b.family for a, b in combinations(qualified, 2))
    return "permit" if policy_result.automated_by and (precedent or pair) else "review"


def covers(approval, inputs):
    case, scope = inputs.case, approval.scope
    when = inputs.now
    if case.kind == "alert" and not scope.case:
        when = None if Finding(Code.UNCERTAIN_TIME) in case.findings else case.time

    def within(parties, allowed):
        trusted = [
            party for party in parties if party.origin != "untrusted" and set(party.names) & set(allowed)
        ]
        return not allowed or 0 < len(trusted) == len(parties)

    return all(
        [
            scope.case or scope.rules or scope.actors or scope.targets,
            scope.kind == case.kind,
            case.kind != "action"
            or Finding(Code.DESTRUCTIVE_ACTION) not in case.findings
            or (scope.case and approval.single_use),
            scope.case in ("", case.digest),
            not scope.rules or case.rule in scope.rules,
            within(case.actors, scope.actors),
            within(case.targets, scope.targets),
            set(scope.where) <= {(item.id, item.value) for item in case.evidence},
            when is not None and (approval.not_before or when) <= when < approval.not_after,
            not (approval.single_use and approval.id in inputs.spent),
        ]
    )


def content(info, inputs):
    """Whether this judge has been heard in full and has nothing against the case."""
    own = [evaluation for evaluation in inputs.evaluations if evaluation.judge == info.judge]
    if len(own) < info.turns or any(evaluation.failed for evaluation in own):
        return False
    first = next(evaluation for evaluation in own if evaluation.turn in (None, 1))
    if first.disposition != "pass" or (first.p_pass is not None and first.p_pass < info.threshold):
        return False
    if info.role == "routine" and first.routine is None:
        return False
    origins = {item.id: item.origin for item in inputs.case.evidence}
    for claim in first.claims:
        cited = [origins.get(evidence_id) for evidence_id in claim.cites]
        if not cited or None in cited:
            return False
        if claim.type not in ("routine_activity", "identity_confirmed"):  # No drawn evidence is an approval.
            return False
        if claim.type == "identity_confirmed" and "verified" not in cited:
            return False
    return True
