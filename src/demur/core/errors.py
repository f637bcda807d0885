"""Errors, sorted by who can act on them."""


class DemurError(Exception):
    """Something the user can put right. The message says what, in one line."""


class InputError(DemurError):
    """A file or record could not be read. Whoever supplied it can fix it."""


class NotFoundError(InputError):
    """Nothing has that name."""


class ConflictError(InputError):
    """The request is sound, but what is already recorded rules it out."""


class ErasedError(InputError):
    """The assessment was recorded, but its evidence has since been erased."""


class TooLargeError(InputError):
    """Past a stated limit of size."""


class ConfigurationError(DemurError):
    """A policy, trust map, key, judge or setting is unusable. The operator can fix it."""


class LedgerError(DemurError):
    """The ledger could not be opened, read or written. Nothing unrecorded was delivered."""


class NotAllowedError(DemurError):
    """The token is good, but not for this."""


class OverloadedError(DemurError):
    """Nothing is wrong with the request; it should be sent again shortly."""


class UnavailableError(DemurError):
    """The service cannot answer just now, for a cause that the caller may be told."""


def missing_extra(needer: str, extra: str) -> ConfigurationError:
    remedy = f"""run pip install ".[{extra}]" in demur's folder"""
    return ConfigurationError(f"{needer} needs the {extra} extra: {remedy}")


def safe_message(error: BaseException) -> str:
    """What a log may say of it. Another library's message might quote evidence."""
    return str(error) if isinstance(error, DemurError) else type(error).__name__
