"""Untrusted text made fit for a line of a report, and ids as other tools respell them."""


def one_line(text: str, width: int) -> str:
    """Cut to `width` characters, with line breaks and invisible characters spelt out."""
    shown = text[: width + 1]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in shown)
    return shown if len(shown) <= width else shown[: width - 3] + "..."


def id_key(name: str) -> str:
    """Spreadsheets write incident 1020 as 1020.0, and tools differ on the letter case of a GUID.

    Ledgers keep an index by this, so a change needs a migration.
    """
    return name.strip().removeprefix("'").casefold().removesuffix(".0")
