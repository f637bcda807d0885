"""Approvals from independent sources, and claims of approval that have none."""

from demur.authority.claims import approval_claims, approval_wording, claiming_comments
from demur.authority.lookups import ApprovalSource
from demur.authority.sources import Approvals, load_approvals

__all__ = [
    "ApprovalSource",
    "Approvals",
    "approval_claims",
    "approval_wording",
    "claiming_comments",
    "load_approvals",
]
