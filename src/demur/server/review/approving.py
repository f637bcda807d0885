"""Signs approvals for reviewers, each with a key of their own, so that policy can count people.

An approval is a file, which no rollback removes. So it commits with its verdict, and is written afterward.
"""

from pathlib import Path

from sqlalchemy import Connection, select

from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.core.errors import ConfigurationError, ConflictError
from demur.gate.approving import grant_for
from demur.store.approvals.keys import Keyring
from demur.store.approvals.signed import ApprovalStore
from demur.store.ledger import Ledger, Transaction
from demur.store.ledger.service_schema import unissued_approvals

_WITHDRAWN = "withdrawn"


def is_signed_for(assessment: Assessment) -> bool:
    """Whether to approve it is to release it. In shadow mode nothing is released."""
    shadowed = assessment.inputs.shadow and assessment.outcome is Outcome.REVIEW
    return (
        not assessment.inputs.case.kind.is_event and assessment.outcome is not Outcome.PERMIT and not shadowed
    )


def sign(transaction: Transaction, held: Assessment, reviewer: str, home: Path) -> str:
    """Returns its id. The ledger's lock keeps two requests from each making a key."""
    keyring = Keyring(home)
    path = keyring.reviewer_path(reviewer)
    if not path.exists():
        keyring.create(reviewer, path)
    try:
        key = keyring.signing_key(path)
    except ConfigurationError as error:
        raise ConflictError("your signing key was retired or revoked, or cannot be read") from error
    grant = grant_for(held, f"Review of {held.id}")
    transaction.connection.execute(unissued_approvals.insert().values(id=grant.id, token=grant.sign(key)))
    return grant.id


def unissued(connection: Connection) -> dict[str, str]:
    """Tokens by id."""
    return {row.id: row.token for row in connection.execute(select(unissued_approvals))}


def issue(ledger: Ledger, home: Path) -> None:
    """Write the file of each approval whose verdict has committed."""
    with ledger.reading() as connection:
        if not unissued(connection):
            return
    with ledger.transaction() as transaction:
        for approval_id, token in unissued(transaction.connection).items():
            ApprovalStore(home).keep(approval_id, token)
        transaction.connection.execute(unissued_approvals.delete())


def withdraw(transaction: Transaction, approval_id: str, home: Path) -> None:
    """It is also spent, for a decision that has read it already and is waiting for the lock."""
    if not transaction.spent_by_others([approval_id], case_digest=""):
        transaction.spend(approval_id, _WITHDRAWN)
    ApprovalStore(home).revoke(approval_id)
