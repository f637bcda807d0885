"""Emptying the home's caches, which hold replies, digests and fitted judges that were made from evidence."""

import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

from demur.core.errors import ConfigurationError


def forget(home: Path, before: datetime) -> None:
    """Entries do not all know their age, so everything goes, unless it has already gone since `before`."""
    folder = home / "cache"
    emptied = folder / "emptied"
    if not folder.is_dir() or (emptied.exists() and emptied.stat().st_mtime >= before.timestamp()):
        return
    try:
        for path in folder.glob("*.sqlite"):
            _empty(path)
        if (folder / "judges").exists():
            shutil.rmtree(folder / "judges")
        emptied.touch()
    except (OSError, sqlite3.Error) as error:
        raise ConfigurationError(f"cannot empty {folder}, which is safe to delete: {error}") from error


def _empty(path: Path) -> None:
    """In place, since a running gate would keep a deleted file open."""
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as cache:
        for (table,) in cache.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            cache.execute(f'DELETE FROM "{table}"')  # noqa: S608
        cache.execute("VACUUM")
        if cache.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("a long read still uses the old pages")
