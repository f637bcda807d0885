"""Whether a chain still stands, asked inside the decision's own transaction."""

from collections.abc import Iterator
from datetime import datetime

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import DecisionInputs, Outcome
from demur.core.findings import Code, Finding
from demur.kinds.actions import fields
from demur.store.approvals.signed import ApprovalStore
from demur.store.ledger import Transaction


def examine(inputs: DecisionInputs, transaction: Transaction, store: ApprovalStore) -> Iterator[Finding]:
    case = inputs.case
    if not (messages := case.system_values(fields.MESSAGE)):
        return
    for message in sorted(store.revoked_ids().intersection(messages)):
        yield Finding(Code.DELEGATION_REVOKED, f"message {message}")
    for expires in case.system_values(fields.EXPIRES):
        if inputs.now >= datetime.fromisoformat(expires):
            yield Finding(Code.DELEGATION_EXPIRED, f"it ended at {expires}")
    # Every earlier receipt counts as another's, even one under the same idempotency key.
    if transaction.spent_by_others(_nonces(case), ""):
        yield Finding(Code.DELEGATION_REPLAYED, f"message {messages[-1]}")


def commit(assessment: Assessment, transaction: Transaction) -> None:
    """A refusal spends nothing, so a thief cannot use up a message meant for another."""
    if assessment.outcome is Outcome.PERMIT:
        for nonce in _nonces(assessment.inputs.case):
            transaction.spend(nonce, assessment.id)


def _nonces(case: Case) -> list[str]:
    return [f"nonce:{nonce}" for nonce in case.system_values(fields.NONCE)]
