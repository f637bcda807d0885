"""Refusals that only a service has."""

from demur.core.errors import DemurError, InputError


class NotAllowedError(DemurError):
    """The token is good, but not for this."""


class TooLargeError(InputError):
    """Past a stated limit of size."""


class OverloadedError(DemurError):
    """Nothing is wrong with the request; it should be sent again shortly."""
