"""Reads changes from a git repository, in a way that no committed or checked-out file can alter."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

from demur.core.errors import InputError

# A repository's attributes and settings can name programs to run, hide files, or reshape the output.
_DIFF = (
    *("diff-tree", "-r", "--patch", "--find-renames", "--full-index"),
    *("--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=none", "--submodule=short"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--unified=3"),
)
MAX_BLOB = 8 << 20
MAX_BLOBS = 128 << 20


class Blob(NamedTuple):
    id: str
    text: str | None
    """None if it is too large, or not UTF-8 text."""


class Revision(NamedTuple):
    base: str
    head: str
    message: str
    diff: str


def read_range(revisions: str, limit: int) -> Revision:
    """What HEAD adds since it left BASE, as a pull request shows it; or what one commit adds."""
    base, dots, head = revisions.replace("...", "..").partition("..")
    if not dots:
        head = _commit(base)
        parents = _git("rev-list", "--parents", "--max-count=1", head).split()[1:]
        base = parents[0] if parents else _git("hash-object", "-t", "tree", "--stdin").strip()
        log = ("--max-count=1", head)
    else:
        head = _commit(head or "HEAD")
        base = _git("merge-base", _commit(base or "HEAD"), head).strip()
        log = ("--reverse", f"{base}..{head}")
    message = _git("log", "--no-show-signature", "--format=%B", *log, "--", limit=limit).strip()
    return Revision(base, head, message, _diff(base, head, limit))


def commits_in(revisions: str) -> list[str]:
    return _git("rev-list", "--reverse", "--end-of-options", revisions, "--").split()


def is_revision(name: str) -> bool:
    try:
        return bool(_git("rev-parse", "--revs-only", "--end-of-options", name, "--").strip())
    except InputError:
        return False


def _commit(name: str) -> str:
    return _git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").strip()


def _diff(base: str, head: str, limit: int) -> str:
    """From an empty folder and index, since git takes attributes from both, and `-diff` would hide a file."""
    repository = os.fsdecode(_output(("rev-parse", "--absolute-git-dir"))).removesuffix("\n")
    with tempfile.TemporaryDirectory() as empty:
        apart = {
            "GIT_DIR": repository,
            "GIT_WORK_TREE": empty,
            "GIT_INDEX_FILE": str(Path(empty, "index")),
            "GIT_ATTR_NOSYSTEM": "1",
        }
        return _output((*_DIFF, base, head), limit, apart).decode(errors="backslashreplace")


def read_blobs(names: Sequence[str]) -> dict[str, Blob]:
    """In one call. Those that are missing, or come after the limit, are left out."""
    blobs: dict[str, Blob] = {}
    if not (names := list(dict.fromkeys(names))):
        return blobs
    left = MAX_BLOBS
    with _running(("cat-file", "--batch"), "".join(f"{name}\n" for name in names)) as (git, output, _):
        for name in names:
            header = output.readline().split()
            if len(header) != 3 or not header[2].isdigit():
                continue
            if (left := left - (size := int(header[2]))) < 0:
                break
            if len(content := output.read(size + 1)) > size and header[1] == b"blob":
                blobs[name] = Blob(header[0].decode(), _text(content[:-1]))
        git.kill()
    return blobs


def _text(content: bytes) -> str | None:
    try:
        return content.decode() if len(content) <= MAX_BLOB and b"\0" not in content else None
    except UnicodeError:
        return None


def mentions(commit: str, path: str, texts: Sequence[str]) -> bool:
    """Whether anything in the commit may refer to the file. In doubt, it does.

    That is a file or link that holds one of the texts, or a Python script beside a Python file: whatever the script
    imports, however indirectly, is looked for in its own folder first.
    """
    search = ("grep", "--quiet", "--text", "--no-textconv", "--ignore-case", "--fixed-strings")
    try:
        with _running((*search, *(f"-e{text}" for text in texts), commit, "--", ":/")) as (git, _, log):
            if git.wait() != 1 or log.tell():
                return True
        entries = _git("ls-tree", "-r", "-z", "--full-tree", commit).split("\0")
        if path.endswith(".py"):
            beside = re.compile(rf"[^\t]*\t{re.escape(path[: path.rfind('/') + 1])}[^/]*\.py")
            if sum(1 for entry in entries if beside.fullmatch(entry)) > 1:
                return True
        links = {entry.split()[2] for entry in entries if entry.startswith("120000 ")}  # grep skips these.
        targets = [blob.text for blob in read_blobs(sorted(links)).values()]
    except InputError:
        return True
    return len(targets) < len(links) or any(
        target is None or text.lower() in target.lower() for target in targets for text in texts
    )


def _git(*arguments: str, limit: int = 1 << 24) -> str:
    return _output(arguments, limit).decode(errors="backslashreplace")


def _output(arguments: Sequence[str], limit: int = 1 << 24, apart: dict[str, str] | None = None) -> bytes:
    with _running(arguments, apart=apart) as (git, stream, log):
        output = stream.read(limit + 1)
        if len(output) > limit:
            git.kill()
            raise InputError(f"larger than the limit of {limit >> 20} MiB")
        if git.wait():
            log.seek(0)
            reason = log.readline().decode(errors="replace").strip()
            raise InputError(f"git {arguments[0]}: {reason or 'no common ancestor; fetch the full history'}")
    return output


@contextmanager
def _running(
    arguments: Sequence[str], given: str = "", apart: dict[str, str] | None = None
) -> Iterator[tuple["subprocess.Popen[bytes]", IO[bytes], IO[bytes]]]:
    """The process, its output and its errors."""
    command = ["git", "--no-replace-objects", "-c", f"core.attributesFile={os.devnull}", *arguments]
    try:
        # Files, since a pipe that is not yet being read would fill: a repository can make git warn at length.
        with tempfile.TemporaryFile() as log, tempfile.TemporaryFile() as stdin:
            stdin.write(given.encode())
            stdin.seek(0)
            with subprocess.Popen(  # noqa: S603
                command,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=apart["GIT_WORK_TREE"] if apart else None,
                env=os.environ | apart if apart else None,
            ) as git:
                yield git, cast("IO[bytes]", git.stdout), log
    except (OSError, ValueError) as error:
        raise InputError(f"cannot run git: {error}") from error
