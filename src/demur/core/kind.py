"""The one table of kinds. Each has a folder in `demur.kinds`, named in the plural, with what is particular to it."""

from enum import StrEnum
from typing import Self


class Kind(StrEnum):
    is_event: bool
    """It reports what has already happened. Any other case proposes something, and waits to be released."""
    is_call: bool
    """An agent is waiting to run it, once. Whether it may can depend on the calls before it."""

    def __new__(cls, value: str, is_event: bool = False, is_call: bool = False) -> Self:
        kind = str.__new__(cls, value)
        kind._value_, kind.is_event, kind.is_call = value, is_event, is_call
        return kind

    ALERT = "alert", True, False
    CHANGE = "change", False, False
    ACTION = "action", False, True
