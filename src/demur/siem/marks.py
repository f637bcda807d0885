"""How demur's own closures are labelled and worded, and told from a person's."""

import re
import string
from collections.abc import Iterable

from demur.siem.interface import CLOSED, REOPENED

AUTHOR = "demur"
CLOSED_TAG = "demur:closed"

_LONGEST_COMMENT = 2000
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")


def worded(opening: str, comment: str) -> str:
    """One printable line that starts with the words by which it is known again."""
    text = comment if comment.startswith(opening) else f"{opening}: {comment}"
    return "".join(char if char.isprintable() else " " for char in text[:_LONGEST_COMMENT])


def as_markdown(text: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", text)


def opening_of(comment: object) -> str | None:
    """CLOSED or REOPENED, if the comment is demur's."""
    return next((each for each in (CLOSED, REOPENED) if str(comment).startswith(each)), None)


def last_opening(comments: Iterable[object]) -> str | None:
    """What demur last said, among comments in order of time."""
    return next(filter(None, map(opening_of, reversed(list(comments)))), None)
