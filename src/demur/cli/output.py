"""Writing to a terminal. Whatever came from a user's file stays text."""

import sys
import unicodedata

_HIDDEN = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def printable(text: str) -> str:
    """Spell out control and invisible characters, which could rewrite or reorder the screen."""
    if text.isprintable():
        return text
    return "".join(
        char.encode("unicode_escape").decode() if unicodedata.category(char) in _HIDDEN else char
        for char in text
    )


def clip(text: str, width: int) -> str:
    return printable(text if len(text) <= width else text[: width - 3] + "...")


def say(line: str) -> None:
    print(printable(line))


def notice(message: str) -> None:
    """One line on standard error, which `--json` leaves free for people."""
    print(f"demur: {printable(message)}", file=sys.stderr)
