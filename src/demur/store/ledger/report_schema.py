"""The tables of `demur report`."""

from demur.store.ledger.schema import metadata  # noqa: F401
