"""Notices that files have changed, and waits until whoever writes them has finished.

It polls, since that also works on network drives, and through the links that Kubernetes swaps.
"""

import hashlib
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

from demur.core.errors import ConfigurationError, LedgerError, safe_message
from demur.files.reading.sources import files_in

STILL_SECONDS = 1.0
STILL_SECONDS_IF_SMALLER = 5.0
"""A download that has stalled looks just like a list from which entries were removed."""
RETRY_SECONDS = 60.0

T = TypeVar("T")
_log = logging.getLogger("demur")


class Stamp(NamedTuple):
    size: int
    files: tuple[tuple[str, int, int, int, int], ...]

    @staticmethod
    def of(path: Path) -> "Stamp":
        found = []
        for file in files_in(path):
            with suppress(OSError):
                status = file.stat()
                found.append(
                    (file.name, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
                )
        return Stamp(sum(each[1] for each in found), tuple(found))


class Version(NamedTuple):
    """Of a file or a folder, taken just before it is read."""

    stamp: Stamp
    digest: str
    ends_a_line: bool

    @staticmethod
    def of(path: Path) -> "Version":
        stamp, digest, end = Stamp.of(path), hashlib.sha256(), b""
        with suppress(OSError):  # Whoever reads it will name the cause.
            for number, file in enumerate(filter(Path.is_file, files_in(path))):
                digest.update(b"\0" * bool(number))
                with file.open("rb") as stream:
                    while chunk := stream.read(1 << 20):
                        digest.update(chunk)
                        end = chunk[-1:]
        is_text = bool(end) and path.is_file() and path.suffix.lower() not in (".xlsx", ".gz")
        return Version(stamp, "sha256:" + digest.hexdigest()[:16], is_text and end == b"\n")


Versions = Mapping[Path, Version]


def versions_of(paths: Iterable[Path]) -> Versions:
    return {path: Version.of(path) for path in paths}


def changed_since(versions: Versions) -> list[Path]:
    return [path for path, version in versions.items() if Stamp.of(path) != version.stamp]


class StaleFile(NamedTuple):
    """A file whose latest edit was refused, so that an earlier one is still in force."""

    path: Path
    problem: str
    since: datetime


class Watcher:
    """One for a process, so that a file which several gates use is waited for and reported once."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock, self.requests = clock, 0
        self._watches: list[Watch] = []
        self._seen: dict[Path, tuple[Stamp, float]] = {}
        self._told: dict[Path, tuple[str, str]] = {}

    def watch(self, versions: Versions) -> "Watch":
        self._watches.append(watch := Watch(self, versions))
        return watch

    def ask(self) -> None:
        """Have every file looked at without waiting. It takes no lock, so a signal handler may call it."""
        self.requests += 1

    @property
    def stale_files(self) -> list[StaleFile]:
        return list({each.path: each for watch in self._watches[::-1] for each in watch.stale}.values())

    def still_for(self, path: Path, stamp: Stamp) -> float:
        if path not in self._seen or self._seen[path][0] != stamp:
            self._seen[path] = stamp, self.clock()
        return self.clock() - self._seen[path][1]

    def tell(self, path: Path, version: Version, news: str) -> None:
        if self._told.get(path) != (version.digest, news):
            self._told[path] = version.digest, news
            _log.warning("%s", news)


class Watch:
    """The files from which one part of a gate is made."""

    def __init__(self, watcher: Watcher, in_force: Versions) -> None:
        self._watcher, self._answered = watcher, watcher.requests
        self.in_force, self._tried, self._retry_at = in_force, in_force, 0.0
        self.stale: list[StaleFile] = []

    def reread(self, read: Callable[[list[Path]], T]) -> T | None:
        """What `read` makes of the files, given those that changed. None if the last good ones stay in force."""
        requests, stamps = self._watcher.requests, {path: Stamp.of(path) for path in self.in_force}
        asked, self._answered = requests != self._answered, requests
        if not (asked or self._is_due(stamps)):
            return None
        latest = versions_of(self.in_force)
        if any(latest[path].stamp != stamp for path, stamp in stamps.items()):
            return None
        changed = [path for path, was in self.in_force.items() if not _same(was, latest[path])]
        made, problem = None, ""
        try:
            for path in changed:
                _require_whole(path, self.in_force[path], latest[path], asked=asked)
            made = read(changed) if changed else None
        except LedgerError:
            raise
        except Exception as error:  # Whatever is wrong with an edit, the gate goes on as it was.
            problem = safe_message(error)
        if changed_since(latest):  # What was read may be a mix of two versions.
            return None
        self._tried = latest
        if problem:
            self._refuse(changed, problem)
        else:
            self._accept(changed)
        return made

    def _is_due(self, stamps: Mapping[Path, Stamp]) -> bool:
        watcher = self._watcher
        settled = [
            watcher.still_for(path, stamp)
            >= (STILL_SECONDS_IF_SMALLER if stamp.size < self.in_force[path].stamp.size else STILL_SECONDS)
            for path, stamp in stamps.items()
            if stamp != self._tried[path].stamp
        ]
        return all(settled) if settled else bool(self.stale) and watcher.clock() >= self._retry_at

    def _refuse(self, changed: list[Path], problem: str) -> None:
        since = {each.path: each.since for each in self.stale}
        self.stale = [StaleFile(path, problem, since.get(path, datetime.now(UTC))) for path in changed]
        self._retry_at = self._watcher.clock() + RETRY_SECONDS
        blamed = next((path for path in changed if str(path) in problem), changed[0])
        named = problem if str(blamed) in problem else f"{blamed}: {problem}"
        self._watcher.tell(blamed, self._tried[blamed], f"not reloaded, so the last good one stays: {named}")

    def _accept(self, changed: list[Path]) -> None:
        for path in dict.fromkeys([*changed, *(each.path for each in self.stale)]):
            before, after = self.in_force[path].stamp.size, self._tried[path].stamp.size
            shrank = f", which shrank from {before:,} to {after:,} bytes" * (after < before)
            self._watcher.tell(path, self._tried[path], f"reloaded {path}{shrank}")
        self.in_force, self.stale = self._tried, []


def _require_whole(path: Path, before: Version, after: Version, *, asked: bool) -> None:
    if not after.stamp.size and not path.is_dir():
        raise ConfigurationError(f"{path}: the file is {'empty' if path.exists() else 'missing'}")
    if after.stamp.size < before.stamp.size and before.ends_a_line and not (after.ends_a_line or asked):
        raise ConfigurationError(
            f"{path}: the file has shrunk and stops in mid-line; if it is whole, end the line or send SIGHUP"
        )


def _same(one: Version, other: Version) -> bool:
    return one.digest == other.digest and bool(one.stamp.files) == bool(other.stamp.files)
