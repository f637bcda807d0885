"""Whether a chain still stands, asked inside the decision's own transaction."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from demur.authority.signed import ApprovalStore
from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.findings import Code, Finding
from demur.core.hearing import Hearing, Outcome
from demur.delegation import fields
from demur.ledger import Book


class ChainCheck:
    def __init__(self, home: Path) -> None:
        self._store = ApprovalStore(home)

    def examine(self, hearing: Hearing, book: Book) -> Iterator[Finding]:
        case = hearing.case
        if not (messages := case.system_values(fields.MESSAGE)):
            return
        for message in sorted(self._store.revoked_ids().intersection(messages)):
            yield Finding(Code.DELEGATION_REVOKED, f"message {message}")
        for expires in case.system_values(fields.EXPIRES):
            if hearing.now >= datetime.fromisoformat(expires):
                yield Finding(Code.DELEGATION_EXPIRED, f"it ended at {expires}")
        # Every earlier receipt counts as another's, even one under the same idempotency key.
        if book.spent_by_others(_nonces(case), ""):
            yield Finding(Code.DELEGATION_REPLAYED, f"message {messages[-1]}")

    def commit(self, assessment: Assessment, book: Book) -> None:
        """A refusal spends nothing, so a thief cannot use up a message meant for another."""
        if assessment.outcome is Outcome.PERMIT:
            for nonce in _nonces(assessment.hearing.case):
                book.spend(nonce, assessment.id)


def _nonces(case: Case) -> list[str]:
    return [f"nonce:{nonce}" for nonce in case.system_values(fields.NONCE)]
