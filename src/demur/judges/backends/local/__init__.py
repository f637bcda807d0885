"""Models that run in this process. PyTorch is imported at the first call, not before."""

from demur.judges.backends.local.backend import open_local

__all__ = ["open_local"]
