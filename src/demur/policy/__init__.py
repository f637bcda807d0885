"""The operator's Cedar policy."""

from demur.policy.engine import Policy

__all__ = ["Policy"]
