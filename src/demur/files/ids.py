"""Ids, as other tools respell them."""


def id_key(name: str) -> str:
    """Spreadsheets write incident 1020 as 1020.0, and tools differ on the letter case of a GUID.

    Ledgers keep an index by this, so a change needs a migration.
    """
    return name.strip().removeprefix("'").casefold().removesuffix(".0")
