"""Approvals from independent sources, and the keys that sign them."""

from demur.store.approvals.sources import Approvals, ApprovalSource, load_approvals

__all__ = ["ApprovalSource", "Approvals", "load_approvals"]
