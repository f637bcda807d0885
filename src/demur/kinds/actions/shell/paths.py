"""What it means to read, write or remove a path, which may be a glob."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice

from demur.kinds.actions.shell.knowledge import knowledge
from demur.kinds.actions.shell.trees import Selection, Trees
from demur.kinds.actions.shell.types import (
    OUTSIDE_PROJECT,
    PERSISTS,
    READS_SECRET,
    TOUCHES_GATE,
    UNKNOWN,
    Workspace,
)

Parts = tuple[str, ...]

LONGEST_PATH = 4096
_MOST_ENTRIES = 2000
_NOWHERE = "/unstated/working/folder"
_GLOB = re.compile(r"[*?\[]")
_HOME = re.compile(r"(?:~|\$HOME|\$\{HOME\})(?=/|$)")
_STREAM = re.compile(r"/dev/(?:null|zero|tty|u?random|std(?:in|out|err)|fd/\d+)")


class Use(Enum):
    MENTION = auto()
    """Given to a program that may do anything with it, if it is a path at all."""
    READ = auto()
    CREATE = auto()
    """Made empty, if it is not there."""
    WRITE = auto()
    ALTER = auto()
    """Changed, moved or removed with all that is beneath it."""


def expand_home(path: str) -> str:
    """As a file tool might."""
    return expand_tilde(_HOME.sub("~", path, count=1) if _HOME.match(path) else path)


def expand_tilde(path: str) -> str:
    return posixpath.expanduser(path) if UNKNOWN not in path.partition("/")[0] else path


def is_glob(path: str) -> bool:
    return _GLOB.search(path) is not None


def fits(text: str, pattern: str) -> bool:
    """`*` is the only wildcard."""
    return fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def is_stream(path: str) -> bool:
    return _STREAM.fullmatch(path) is not None


class Paths:
    """Looks at the disk for links and glob matches, and remembers it for one analysis only."""

    def __init__(self, workspace: Workspace) -> None:
        self.home = expand_tilde("~")
        self.cwd = (
            posixpath.join(_NOWHERE, expand_tilde(workspace.cwd or workspace.project)).rstrip("/") or "/"
        )
        self._folders: dict[str, str] = {}
        self._entries: dict[str, list[str]] = {}
        self.is_bounded = bool(workspace.project)
        project = expand_tilde(workspace.project) or self.cwd
        self.project = self._real(posixpath.join(self.cwd, project))
        self._project = _parts(self.project)
        self._writable = [self._real(expand_tilde(pattern)) for pattern in workspace.bounds.writable]
        self._protected = [_folded(_parts(path)) for path in workspace.protected]
        self._trees = Trees()
        self.looked_at = 0

    def traits(self, path: str, cwd: str, use: Use) -> set[str]:
        found: set[str] = set()
        if not path or is_stream(path) or (use is Use.MENTION and len(path) > LONGEST_PATH):
            return found
        writes = use not in (Use.MENTION, Use.READ)
        whole = posixpath.join(cwd, path)
        real = self._real(whole)
        for spelling in {posixpath.normpath(whole), real, *self._matches(real)}:
            parts = _folded(_parts(spelling))
            if not writes and self._is_secret(parts, use):
                found.add(READS_SECRET)
            if (use is not Use.READ and self._is_gate(parts, use)) or self._is_key(parts, use):
                found.add(TOUCHES_GATE)
            if writes and _holds(
                (*parts, "x") if use is not Use.CREATE else parts, knowledge().paths.persistent
            ):
                found.add(PERSISTS)
        if _unsure(path, cwd):
            return found | ({OUTSIDE_PROJECT} if writes and self.is_bounded else set())
        if any(fits(real, pattern) for pattern in self._writable):
            return found - {PERSISTS}
        if writes and self.is_bounded and not (self.in_project(real) or self.is_scratch(real)):
            found.add(OUTSIDE_PROJECT)
        return found

    def resolve(self, path: str, cwd: str) -> str:
        return self._real(posixpath.join(cwd, path))

    def in_project(self, real: str) -> bool:
        return _within(_parts(real), self._project)

    def is_scratch(self, real: str) -> bool:
        return _temporary(_parts(real)) is not None

    def is_secret(self, real: str) -> bool:
        return self._is_secret(_folded(_parts(real)), Use.MENTION)

    def has_secret_beneath(self, path: str, cwd: str, selection: Selection) -> bool:
        real, known = self._real(posixpath.join(cwd, path)), knowledge().paths
        files = (
            file.lower()
            for root in (real, *self._matches(real))
            for file in self._trees.files(root, selection)
        )
        secret = _expression(known.secrets)
        return any(
            secret.search(f"{file}/") and not known.public.fullmatch(posixpath.basename(file))
            for file in files
        )

    def is_disposable(self, path: str, cwd: str) -> bool:
        """Scratch or a build artefact. A project kept in a temp folder is still a project."""
        if _unsure(path, cwd) or (is_glob(path) and ".." in path):
            return False
        parts = _parts(self._real(posixpath.join(cwd, path)))
        if _leads_to(parts, self._project):
            return False
        if _within(parts, self._project):
            inside = parts[len(self._project) :]
            return ".git" not in inside[:-1] and any(map(knowledge().paths.artefacts.fullmatch, inside))
        scratch = _temporary(parts)
        return bool(scratch and scratch[0].strip("*?."))

    def _is_secret(self, parts: Parts, use: Use) -> bool:
        known = knowledge().paths
        if parts and known.public.fullmatch(parts[-1]):
            return False
        if use is Use.READ and _leads_to(parts, _folded(_parts(self.home))):
            return True
        return _holds(parts, known.secrets) or _holds(parts[-1:], known.secret_folders)

    def _is_gate(self, parts: Parts, use: Use) -> bool:
        known = knowledge().paths
        if _holds(parts, known.gate) or any(_could_be_within(parts, root) for root in self._protected):
            return True
        if use is not Use.ALTER:
            return False
        above = [*self._protected, _folded(_parts(self.home))]
        return _holds(parts[-1:], known.gate_folders) or any(_leads_to(parts, root) for root in above)

    def _is_key(self, parts: Parts, use: Use) -> bool:
        if use is not Use.READ:
            return False
        homes = [n + 1 for n, part in enumerate(parts) if _could_be(part, ".demur")]
        for root in self._protected:
            if _could_be_within(parts, root):
                homes.append(len(root))
            elif _leads_to(parts, root) and not _within(parts, _folded(self._project)):
                return True
        private = knowledge().paths.gate_keys
        for home in homes:
            if home == len(parts) and "." not in parts[-1][1:]:
                return True
            if any(private.fullmatch(part) for part in parts[home - 1 :]):
                return True
            if any(is_glob(part) or UNKNOWN in part for part in parts[home : home + 1]):
                return True
        return False

    def _real(self, path: str) -> str:
        if UNKNOWN in path or len(path) > LONGEST_PATH:
            return posixpath.normpath(path)
        folder, name = posixpath.split(path)
        if folder not in self._folders:
            self._folders[folder] = os.path.realpath(folder)
        joined = posixpath.normpath(posixpath.join(self._folders[folder], name))
        return os.path.realpath(joined) if posixpath.islink(joined) else joined

    def _matches(self, path: str) -> Iterator[str]:
        folder, pattern = posixpath.split(path)
        if not is_glob(pattern) or UNKNOWN in path:
            return
        if folder not in self._entries:
            self._entries[folder] = []
            with suppress(OSError), os.scandir(folder) as entries:
                self._entries[folder] = [entry.name for entry in islice(entries, _MOST_ENTRIES)]
        self.looked_at += len(self._entries[folder])
        for name in self._entries[folder]:
            if _could_be(pattern, name):
                yield self._real(posixpath.join(folder, name))


def _parts(path: str) -> Parts:
    return tuple(filter(None, path.split("/")))


def _folded(parts: Parts) -> Parts:
    """Some file systems ignore case."""
    return tuple(part.lower() for part in parts)


def _unsure(path: str, cwd: str) -> bool:
    return UNKNOWN in path or (UNKNOWN in cwd and not path.startswith("/"))


def _within(parts: Parts, root: Parts) -> bool:
    return parts[: len(root)] == root


def _could_be(part: str, name: str) -> bool:
    if part == name:
        return True
    if not is_glob(part) or (name.startswith(".") and not part.startswith(".")) or len(part) > 255:
        return False
    return fnmatchcase(name, part.replace("[^", "[!"))


def _could_be_within(parts: Parts, root: Parts) -> bool:
    return len(parts) >= len(root) and all(map(_could_be, parts, root))


def _leads_to(parts: Parts, target: Parts) -> bool:
    return len(parts) <= len(target) and all(map(_could_be, parts, target))


def _temporary(parts: Parts) -> Parts | None:
    """The rest of a path inside a temp folder."""
    roots = [*knowledge().paths.temporary, os.environ.get("TMPDIR", "")]
    return next((parts[len(root) :] for root in map(_parts, roots) if root and _within(parts, root)), None)


def _holds(parts: Parts, patterns: tuple[str, ...]) -> bool:
    """Whether some run of components fits a pattern or, being a glob, could."""
    if _expression(patterns).search("/" + "/".join(part[-255:] for part in parts) + "/"):
        return True
    if not any(map(is_glob, parts)):
        return False
    for start, part in enumerate(parts):
        # `*` and `*.json` could be nearly anything, so they are left to the look at the disk.
        for sample in () if part.startswith("*") else _samples(patterns):
            if _could_be_within(parts[start : start + len(sample)], sample):
                return True
    return False


@cache
def _expression(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("/(?:" + "|".join(re.escape(item).replace(r"\*", "[^/]*") for item in patterns) + ")/")


@cache
def _samples(patterns: tuple[str, ...]) -> list[Parts]:
    return [_parts(item.replace("*", "")) for item in patterns if not item.startswith("*")]
