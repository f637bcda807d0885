"""The tamper-evident record of every decision."""

from demur.ledger.book import Book
from demur.ledger.ledger import Ledger

__all__ = ["Book", "Ledger"]
