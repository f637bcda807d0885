"""The tables of `demur sync`."""

from demur.store.ledger.schema import metadata  # noqa: F401
