"""Signs approvals for reviewers, each with a key of their own, so that policy can count people."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from demur.authority.keys import Keyring
from demur.authority.signed import ApprovalStore, Grant
from demur.core.approval import Approval, Scope
from demur.core.assessment import Assessment
from demur.core.case import Kind
from demur.core.errors import ConfigurationError
from demur.core.findings import Effect
from demur.core.hearing import Outcome
from demur.ledger import Book
from demur.review.terms import ConflictError

LIFETIME = {Kind.ACTION: timedelta(minutes=10), Kind.CHANGE: timedelta(days=7)}

_WITHDRAWN = "withdrawn"


def draft(held: Assessment, reviewer: str) -> Grant:
    """A single-use approval of exactly this case. Raises if it would not release it."""
    case, now = held.hearing.case, datetime.now(UTC)
    if held.outcome is Outcome.DENY:
        raise ConflictError("policy forbids this case, and no approval can change that")
    if halting := [each for each in held.decision.findings if each.code.effect is Effect.HALT]:
        raise ConflictError(f"no approval can release this case. {halting[0].code.summary}")
    scope, end = Scope(kind=case.kind, case=case.digest), now + LIFETIME[case.kind]
    trial = Approval(id="", source="", scope=scope, not_after=end, approver=reviewer, single_use=True)
    if why_not := trial.mismatch(case, now):
        raise ConflictError(f"your approval would not count: {why_not}")
    return Grant(scope=scope, not_after=end, reason=f"Review of {held.id}", single_use=True)


def is_spent(book: Book, approval_id: str) -> bool:
    return bool(book.spent_by_others([approval_id], case_digest=""))


class Signatory:
    """One reviewer's hand for one verdict. It signs one approval at most, however large the group.

    An approval is a file, which no rollback removes. So it is revoked if the verdict fails.
    """

    def __init__(self, reviewer: str, home: Path) -> None:
        self._reviewer, self._home = reviewer, home
        self._grant: Grant | None = None
        self._signed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure and self._grant and self._signed:
            ApprovalStore(self._home).revoke(self._grant.id)

    def prepare(self, held: Assessment) -> str:
        """The id of the approval that `sign` will issue."""
        self._grant = self._grant or draft(held, self._reviewer)
        return self._grant.id

    def sign(self) -> None:
        """Call under the ledger's write lock, which keeps two requests from each making a key."""
        if self._grant and not self._signed:
            _issue(self._grant, self._reviewer, self._home)
            self._signed = True

    def withdraw(self, book: Book, approval_id: str) -> None:
        """It is also spent, for a decision that has read it already and is waiting for the lock."""
        if not is_spent(book, approval_id):
            book.spend(approval_id, _WITHDRAWN)
        ApprovalStore(self._home).revoke(approval_id)


def _issue(grant: Grant, reviewer: str, home: Path) -> None:
    keyring = Keyring(home)
    path = keyring.reviewer_path(reviewer)
    if not path.exists():
        keyring.create(reviewer, path)
    try:
        key = keyring.signing_key(path)
    except ConfigurationError as error:
        raise ConflictError("your signing key was retired or revoked, or cannot be read") from error
    ApprovalStore(home).add(grant, key)
