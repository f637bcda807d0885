"""Signs approvals for reviewers, each with a key of their own, so that policy can count people."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

from demur.authority.keys import Keyring
from demur.authority.tokens import Grant, TokenStore
from demur.core.approval import Approval, Scope
from demur.core.assessment import Assessment
from demur.core.case import Kind
from demur.core.errors import ConfigurationError
from demur.core.findings import Effect
from demur.review.terms import ConflictError

LIFETIME = {Kind.ACTION: timedelta(minutes=10), Kind.CHANGE: timedelta(days=7)}


def draft(held: Assessment, reviewer: str) -> Grant:
    """A single-use approval of exactly this case. Raises if it would not release it."""
    case, now = held.hearing.case, datetime.now(UTC)
    if halting := [each for each in held.decision.findings if each.code.effect is Effect.HALT]:
        raise ConflictError(f"no approval can release this case. {halting[0].code.summary}")
    scope, end = Scope(kind=case.kind, case=case.digest), now + LIFETIME[case.kind]
    trial = Approval(id="", source="", scope=scope, not_after=end, approver=reviewer, single_use=True)
    if why_not := trial.mismatch(case, now):
        raise ConflictError(f"your approval would not count: {why_not}")
    return Grant(scope=scope, not_after=end, reason=f"Review of {held.id}", single_use=True)


def issue(grant: Grant, reviewer: str, home: Path) -> None:
    """Call under the ledger's write lock, which keeps two requests from each making a key."""
    keyring = Keyring(home)
    # Apart from the operator's own keys, among which `demur approve` expects to find just one.
    path = home / "keys" / "reviewers" / f"{sha256(reviewer.casefold().encode()).hexdigest()[:20]}.jwk"
    if not path.exists():
        keyring.create(reviewer, path)
    try:
        key = keyring.signing_key(path)
    except ConfigurationError as error:
        raise ConflictError("your signing key was retired or revoked, or cannot be read") from error
    TokenStore(home).add(grant, key)
