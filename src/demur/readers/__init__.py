"""Files to cases. Trust maps, kept as data, say where each value came from."""

from demur.readers.reader import Reader, Skipped, Unreadable

__all__ = ["Reader", "Skipped", "Unreadable"]
