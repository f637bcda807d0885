"""Signs approvals for reviewers, each with a key of their own, so that policy can count people.

An approval is a file, which no rollback removes. So it commits with its verdict, and is written afterward.
"""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from sqlalchemy import Connection, select

from demur.authority.keys import Keyring
from demur.authority.signed import ApprovalStore, Grant
from demur.core.action_fields import EPISODE
from demur.core.approval import Approval, Scope
from demur.core.assessment import Assessment
from demur.core.case import Case, Kind
from demur.core.errors import ConfigurationError
from demur.core.findings import Effect
from demur.core.hearing import Outcome
from demur.ledger import Book, Ledger
from demur.ledger.review_schema import unissued_approvals
from demur.policy import Policy
from demur.review.terms import ConflictError

LIFETIME = {Kind.ACTION: timedelta(minutes=10), Kind.CHANGE: timedelta(days=7)}

_WITHDRAWN = "withdrawn"
_policy = lru_cache(maxsize=8)(Policy)


def is_signed_for(assessment: Assessment) -> bool:
    """Whether to approve it is to release it. In shadow mode nothing is released."""
    shadowed = assessment.hearing.shadow and assessment.outcome is Outcome.REVIEW
    return (
        assessment.hearing.case.kind in LIFETIME and assessment.outcome is not Outcome.PERMIT and not shadowed
    )


def scope_of(case: Case) -> Scope:
    """Exactly this case. A call that names no episode is not the same as one that does."""
    episode = next(iter(case.system_values(EPISODE)), "")
    where = ((f"{EPISODE}[0]", episode),) if case.kind is Kind.ACTION else ()
    return Scope(kind=case.kind, case=case.digest, where=where)


def people_needed(ledger: Ledger, held: Assessment, reviewer: str) -> int:
    """How many must approve it. Raises if this reviewer's approval could not help to release it."""
    case, now = held.hearing.case, datetime.now(UTC)
    if held.outcome is Outcome.DENY:
        raise ConflictError("policy forbids this case, and no approval can change that")
    if halting := [each for each in held.decision.findings if each.code.effect in (Effect.HALT, Effect.VETO)]:
        raise ConflictError(f"no approval can release this case. {halting[0].code.summary}")
    end = now + LIFETIME[case.kind]
    trial = Approval(
        id="", source="", scope=scope_of(case), not_after=end, approver=reviewer, single_use=True
    )
    if why_not := trial.mismatch(case, now):
        raise ConflictError(f"your approval would not count: {why_not}")
    needed = _policy(ledger.configuration_of(held.id).policy).approvers_needed(case)
    if needed is None:
        raise ConflictError("policy would hold this case however many people approved it")
    return needed


def sign(book: Book, held: Assessment, reviewer: str, home: Path) -> str:
    """Returns its id. The book's lock keeps two requests from each making a key."""
    keyring, case = Keyring(home), held.hearing.case
    path = keyring.reviewer_path(reviewer)
    if not path.exists():
        keyring.create(reviewer, path)
    try:
        key = keyring.signing_key(path)
    except ConfigurationError as error:
        raise ConflictError("your signing key was retired or revoked, or cannot be read") from error
    end = datetime.now(UTC) + LIFETIME[case.kind]
    grant = Grant(scope=scope_of(case), not_after=end, reason=f"Review of {held.id}", single_use=True)
    book.connection.execute(unissued_approvals.insert().values(id=grant.id, token=grant.sign(key)))
    return grant.id


def unissued(connection: Connection) -> dict[str, str]:
    """Tokens by id."""
    return {row.id: row.token for row in connection.execute(select(unissued_approvals))}


def issue(ledger: Ledger, home: Path) -> None:
    """Write the file of each approval whose verdict has committed."""
    with ledger.reading() as connection:
        if not unissued(connection):
            return
    with ledger.transaction() as book:
        for approval_id, token in unissued(book.connection).items():
            ApprovalStore(home).keep(approval_id, token)
        book.connection.execute(unissued_approvals.delete())


def withdraw(book: Book, approval_id: str, home: Path) -> None:
    """It is also spent, for a decision that has read it already and is waiting for the lock."""
    if not book.spent_by_others([approval_id], case_digest=""):
        book.spend(approval_id, _WITHDRAWN)
    ApprovalStore(home).revoke(approval_id)
