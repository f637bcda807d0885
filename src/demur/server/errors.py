"""Refusals that only a service has, and what its log may say of a failure."""

from demur.core.errors import DemurError, InputError


class NotAllowedError(DemurError):
    """The token is good, but not for this."""


class TooLargeError(InputError):
    """Past a stated limit of size."""


class OverloadedError(DemurError):
    """Nothing is wrong with the request; it should be sent again shortly."""


class UnavailableError(DemurError):
    """The service cannot answer just now, for a cause that the caller may be told."""


def safe_message(error: BaseException) -> str:
    """Another library's message might quote evidence."""
    return str(error) if isinstance(error, DemurError) else type(error).__name__
