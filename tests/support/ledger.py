"""What a home keeps, for tests that search it for a text."""

import sqlite3
from contextlib import closing

from demur.store.ledger import compression

_BODIES = "SELECT own.content, base.content FROM bodies own LEFT JOIN bodies base ON base.sequence = own.base"


def kept_in(home, files="ledger.db*"):
    """The bytes of those files, and the ledger's bodies, in which compression would hide a text."""
    kept = [path.read_bytes() for path in home.glob(files) if path.is_file()]
    if (home / "ledger.db").exists():
        with closing(sqlite3.connect(home / "ledger.db")) as connection:
            kept += [compression.expand(*row) for row in connection.execute(_BODIES)]
    return b"\n".join(kept)
