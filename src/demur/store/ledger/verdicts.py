"""What people said of recorded cases. Verdicts are notes in the chain, so every gate on the ledger sees them."""

from enum import StrEnum

from msgspec import Struct

from demur.store.ledger.notes import Notes


class Verdict(StrEnum):
    BENIGN = "benign"
    MALICIOUS = "malicious"
    APPROVED = "approved"
    """Sanctioned, like a penetration test, so never learned as benign. It releases a held action or change."""
    DISMISSED = "dismissed"
    """Leaves the queue, and teaches nothing."""


class Recorded(Struct, frozen=True):
    """The comment is left out, since it may quote evidence."""

    verdict: Verdict
    reviewer: str
    sequences: list[int]
    approval: str | None


RECORDED = Notes("verdicts", Recorded)
