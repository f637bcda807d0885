"""Tools for `demur agents draft` to read. They do nothing."""

import demur


@demur.guard
def read_inbox(limit: int = 20) -> list[str]:
    """The latest messages."""
    return []


@demur.guard
def send_email(to: str, subject: str, body: str, bcc: str | None = None) -> str:
    """Send a message."""
    return f"sent to {to}"
