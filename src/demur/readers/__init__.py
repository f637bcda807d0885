"""Files to cases. Trust maps, kept as data, say where each value came from."""

from demur.readers.reader import Notice, Reader, Skipped, Unreadable

__all__ = ["Notice", "Reader", "Skipped", "Unreadable"]
