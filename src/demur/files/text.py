"""Untrusted text, made fit for one line of a report."""


def one_line(text: str, width: int) -> str:
    """Cut to `width` characters, with line breaks and invisible characters spelt out."""
    shown = text[: width + 1]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in shown)
    return shown if len(shown) <= width else shown[: width - 3] + "..."
