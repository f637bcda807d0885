"""The tamper-evident record of every decision."""

from demur.store.ledger.ledger import Ledger
from demur.store.ledger.transaction import Transaction

__all__ = ["Ledger", "Transaction"]
