"""Valid replies, kept by a digest of the model and the exact request."""

import sqlite3
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import msgspec

from demur.core.errors import ConfigurationError
from demur.judges.backends.requests import Reply

_FORMAT = 2


class ReplyCache:
    """Replies expire, since a name such as `jev-latest` moves to new models.

    A damaged entry or a full disk costs a call, and never a decision.
    """

    def __init__(self, folder: Path, lifetime: timedelta) -> None:
        self._lifetime = lifetime.total_seconds()
        path = folder / f"replies-{_FORMAT}.sqlite"
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._database = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, stored REAL, expires REAL, reply BLOB)"
            )
            self._database.execute("DELETE FROM replies WHERE expires <= ?", (time.time(),))
        except (OSError, sqlite3.Error) as error:
            raise ConfigurationError(
                f"cannot use the cache {path}, which is safe to delete: {error}"
            ) from error

    def get(self, key: bytes) -> Reply | None:
        # The lifetime may have been shortened since the reply was stored.
        query = "SELECT reply FROM replies WHERE key = ? AND expires > ? AND stored > ?"
        now = time.time()
        try:
            row = self._database.execute(query, (key, now, now - self._lifetime)).fetchone()
            return msgspec.json.decode(row[0], type=Reply) if row and self._lifetime else None
        except (sqlite3.Error, msgspec.DecodeError, UnicodeError):
            return None

    def put(self, key: bytes, reply: Reply) -> None:
        if self._lifetime:
            now = time.time()
            row = (key, now, now + self._lifetime, msgspec.json.encode(reply))
            with suppress(sqlite3.Error):
                self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?)", row)

    def close(self) -> None:
        self._database.close()
