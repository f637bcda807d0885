"""How assessments are delivered: as JSON, and worst first."""

from operator import attrgetter
from typing import TYPE_CHECKING, Any

from demur.core.case import ALLOWANCE, Party, Severity
from demur.core.decision import DecisionInputs, Outcome, Usage
from demur.core.findings import Code
from demur.core.kind import Kind
from demur.core.objections import initial_agreement

if TYPE_CHECKING:
    from demur.core.assessment import Assessment

JSON_FORMAT = 1
_FAILED, _NO_USAGE = attrgetter("failed"), Usage()
_SEVERITY_NAMES = {each: each.name.lower() for each in Severity}
_INSUFFICIENT = frozenset({Code.UNVERIFIED_AUTHORIZATION, Code.UNSUPPORTED_CLAIM})
_SUSPECT = frozenset(
    {
        Code.CONFIRMED_ATTACK,
        Code.KNOWN_ATTACK,
        Code.KNOWN_INDICATOR,
        Code.PRECEDENT_HOLD,
        Code.MODEL_OBJECTION,
    }
)
_GRAVEST_FIRST = (
    Code.SECRET_ADDED,
    Code.HIDDEN_CHARACTERS,
    Code.LOOKALIKE_DEPENDENCY,
    Code.RUNS_DOWNLOAD,
    Code.CHECK_REMOVED,
    Code.CHECK_DISABLED,
    Code.TLS_WEAKENED,
    Code.ACCESS_WIDENED,
    Code.RISKY_WORKFLOW,
    Code.DYNAMIC_CODE,
    Code.NEW_SCANNER_RESULT,
    Code.SECURITY_CONTACT_CHANGED,
    Code.ACTIVE_CONTENT,
    Code.PROCESS_CALL,
    Code.NETWORK_CALL,
    Code.NEW_DEPENDENCY,
    Code.SCANNER_SUPPRESSED,
    Code.UNVERIFIED_AUTHORIZATION,
    Code.OPAQUE_CHANGE,
)
_RISK = {code: 1 - rank / len(_GRAVEST_FIRST) for rank, code in enumerate(_GRAVEST_FIRST)}


def risk(code: Code) -> float:
    """How soon a reviewer should see this finding in a change, from 0 to 1."""
    return _RISK.get(code, 0)


def urgency(assessment: "Assessment") -> float:
    """Orders held cases, worst first. A strong objection is worth a step and a half of severity."""
    codes = {finding.code for finding in assessment.decision.findings}
    score = max((each.rationale.score for each in assessment.inputs.evaluations if each.rationale), default=0)
    if assessment.inputs.case.kind is Kind.CHANGE:  # No judge scores a change.
        score = max(map(risk, codes), default=0)
    passing = [each.p_pass for each in assessment.inputs.evaluations if each.turn and each.p_pass is not None]
    harm = 1 - min(passing, default=1)
    # A decision model may raise a case above its rule's severity. An attacker's text must never lower one.
    gravity = max(assessment.inputs.case.severity, Severity.CRITICAL * harm)
    score = score or harm
    return (
        128 * (assessment.outcome is Outcome.DENY)
        + 64 * assessment.inputs.case.kind.is_call  # Its agent is waiting.
        + 13 * (gravity == Severity.CRITICAL)  # More than the objections and an incident's breadth can add.
        + 2 * gravity
        + 3 * (Code.UNVERIFIED_AUTHORIZATION in codes or Code.AMBIGUOUS_RECORD in codes)
        + 3 * (not codes.isdisjoint(_SUSPECT))
        + (Code.CRITICAL_ASSET in codes)
        + (1 + score / (1 + abs(score))) / 2
    )


def document(assessment: "Assessment") -> dict[str, Any]:
    inputs, decision, case = assessment.inputs, assessment.decision, assessment.inputs.case
    evaluations, codes = inputs.evaluations, assessment.findings
    return {
        "format": JSON_FORMAT,
        "assessment_id": assessment.id,
        "case_id": case.id,
        "outcome": decision.outcome,
        "status": decision.status,
        "protocol_valid": not any(map(_FAILED, evaluations)),
        "evidence_sufficient": _INSUFFICIENT.isdisjoint(codes),
        "initial_model_agreement": initial_agreement(inputs),
        "disagreement": _disagreement(inputs),
        "robustness": {"added_text_guarantee": assessment.held_firmly, "stable": _stable(inputs)},
        "findings": codes,
        "reasons": assessment.reasons,
        "policy": {
            "auto_close": decision.outcome is Outcome.PERMIT and case.kind.is_event,
            "request_human_review": decision.outcome is Outcome.REVIEW,
            "rules": list(decision.rules),
        },
        **(_for_an_agent(assessment) if case.kind.is_call else {}),
        **({"repeat": True} if assessment.repeat else {}),
        "grounds": assessment.grounds,
        "approval": decision.approval,
        "routine": assessment.routine,
        "case": {
            "kind": case.kind,
            "format": case.format,
            "sensor": case.sensor or None,
            "rule": case.rule or None,
            "time": case.time and case.time.isoformat(),
            "severity": _SEVERITY_NAMES[case.severity],
            "title": case.title,
            "incident": case.incident or None,
            "actors": list(map(_party, case.actors)),
            "targets": list(map(_party, case.targets)),
        },
        "evaluations": list(inputs.evaluations),
        "usage": inputs.usage or _NO_USAGE,
    }


def _for_an_agent(assessment: "Assessment") -> dict[str, Any]:
    allowances = assessment.inputs.case.system_values(ALLOWANCE)
    message = {"message_for_agent": assessment.message_for_agent}
    return message | ({"allowances": allowances} if allowances else {})


def _disagreement(inputs: DecisionInputs) -> dict[str, int]:
    counts = {"challenges": 0, "conceded": 0, "rejected": 0}
    for each in inputs.evaluations:
        counts["challenges"] += len(each.challenges)
        for response in each.responses:
            counts["conceded" if response.conceded else "rejected"] += 1
    return counts


def _stable(inputs: DecisionInputs) -> bool | None:
    if not (rechecked := [each for each in inputs.evaluations if each.rechecked]):
        return None
    return all(finding.code is not Code.UNSTABLE_OPINION for each in rechecked for finding in each.findings)


def _party(party: Party) -> dict[str, Any]:
    return {"names": list(party.names), "origin": party.origin}
