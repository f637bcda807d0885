"""Where demur keeps its state, what other users could do to it, and emptying its caches."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from platformdirs import user_data_path

from demur.core.errors import ConfigurationError

AGENT_SESSIONS = "agent-sessions"
LEDGER_KEY = Path("keys", "ledger.jwk")
FIRST_TOKEN = Path("keys", "first.token")
"""Where `demur serve` leaves the secret of the token that it makes on its first start."""
_READ, _WRITE, _ENTER = 0o044, 0o022, 0o011


def home_path(path: str | os.PathLike[str] | None) -> Path:
    """The `home` setting, else `DEMUR_HOME`, else the user's data folder."""
    return Path(path or os.environ.get("DEMUR_HOME") or user_data_path("demur", appauthor=False)).expanduser()


def open_home(path: str | os.PathLike[str] | None) -> Path:
    """Made on first use. `path` has no default, since a caller that skipped the settings would go astray."""
    home = home_path(path)
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise ConfigurationError(f"cannot use {home} for demur's state: {error.strerror}") from error
    return home


def exposures(home: Path) -> Iterator[str]:
    if os.name != "posix":
        return
    # A key that was ever readable may travel so in a backup, so no folder's mode excuses it.
    for key in sorted([*home.glob("keys/**/*.jwk"), *home.glob("keys/*.token")]):
        with suppress(OSError):
            if key.stat().st_mode & (_READ | _WRITE):
                yield f"the secret in {key} is open to other users"
    yield from _within_reach(home)


def _within_reach(path: Path) -> Iterator[str]:
    with suppress(OSError):  # It has just been removed, or is closed even to us.
        mode = path.stat().st_mode
        if mode & _WRITE:
            yield f"other users can write to {path}, and so sway decisions"
        elif mode & _READ and path.is_file() and _holds_evidence(path):
            yield f"other users can read the evidence in {path}"
        if path.is_dir() and mode & _ENTER:
            for entry in sorted(path.iterdir()):
                if not entry.is_symlink():
                    yield from _within_reach(entry)


def _holds_evidence(path: Path) -> bool:
    return path.name.startswith("ledger.db") or path.suffix in (".sqlite", ".msgpack", ".jsonl")


def forget_agent_sessions(home: Path, before: datetime) -> None:
    """What the hook remembers of a session includes the text of scripts, so it is erased like other evidence."""
    for session in (home / AGENT_SESSIONS).glob("*"):
        with suppress(OSError):  # Another process got there first.
            notes = [note for note in session.glob("*/*") if note.stat().st_mtime >= before.timestamp()]
            if not notes and session.stat().st_mtime < before.timestamp():
                shutil.rmtree(session)
            for note in set(session.glob("*/*")) - set(notes):
                note.unlink()


def empty_caches(home: Path, before: datetime) -> None:
    """They are made from evidence. Not all entries know their age, so all go, unless they have since `before`."""
    folder = home / "cache"
    emptied = folder / "emptied"
    if not folder.is_dir() or (emptied.exists() and emptied.stat().st_mtime >= before.timestamp()):
        return
    try:
        for path in folder.glob("*.sqlite"):
            _empty(path)
        for name in "judges", "siem":
            if (folder / name).exists():
                shutil.rmtree(folder / name)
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
