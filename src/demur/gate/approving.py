"""A person's approval of one held case: whether it could release the case, and what is signed."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

from demur import kinds
from demur.core.approval import Approval, Scope
from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.core.errors import ConflictError
from demur.core.findings import Effect
from demur.gate.policy import Policy
from demur.store.approvals.signed import Grant
from demur.store.ledger import Ledger

_policy = lru_cache(maxsize=8)(Policy)


def people_needed(ledger: Ledger, held: Assessment, approver: str) -> int:
    """How many must approve it. Raises if this person's approval could not help to release it."""
    case, now = held.inputs.case, datetime.now(UTC)
    if held.outcome is Outcome.DENY:
        raise ConflictError("policy forbids this case, and no approval can change that")
    if halting := [each for each in held.decision.findings if each.code.effect in (Effect.HALT, Effect.VETO)]:
        raise ConflictError(f"no approval can release this case. {halting[0].code.summary}")
    grant = grant_for(held, "")
    trial = Approval(
        id="", source="", scope=grant.scope, not_after=grant.not_after, approver=approver, single_use=True
    )
    if why_not := trial.mismatch(case, now):
        raise ConflictError(f"your approval would not count: {why_not}")
    needed = _policy(ledger.configuration_of(held.id).policy).approvers_needed(case)
    if needed is None:
        raise ConflictError("policy would hold this case however many people approved it")
    return needed


def grant_for(
    held: Assessment, reason: str, lifetime: timedelta | None = None, scope: Scope | None = None
) -> Grant:
    kind = kinds.of(held.inputs.case.kind)
    end = datetime.now(UTC) + (lifetime or kind.approval_lifetime)
    return Grant(scope=scope or kind.scope(held.inputs.case), not_after=end, reason=reason, single_use=True)
