"""The operator's Cedar policy."""

from demur.gate.policy.engine import Policy

__all__ = ["Policy"]
