"""Reads changes from a git repository, in a way that no file in it can alter."""

import subprocess
import tempfile
from typing import NamedTuple

from demur.core.errors import InputError

# A repository's attributes and settings can name programs to run, hide files, or reshape the output.
_DIFF = (
    *("diff-tree", "-r", "--patch", "--find-renames", "--full-index"),
    *("--no-ext-diff", "--no-textconv", "--no-color", "--ignore-submodules=none", "--submodule=short"),
    *("--src-prefix=a/", "--dst-prefix=b/", "--unified=3"),
)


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
    return Revision(base, head, message, _git(*_DIFF, base, head, limit=limit))


def commits_in(revisions: str) -> list[str]:
    return _git("rev-list", "--reverse", "--end-of-options", revisions, "--").split()


def is_revision(name: str) -> bool:
    try:
        return bool(_git("rev-parse", "--revs-only", "--end-of-options", name, "--").strip())
    except InputError:
        return False


def _commit(name: str) -> str:
    return _git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").strip()


def _git(*arguments: str, limit: int = 1 << 24) -> str:
    command = ["git", "--no-replace-objects", *arguments]
    try:
        # A repository can make git warn at length, which would fill a pipe that is not yet being read.
        with (
            tempfile.TemporaryFile() as log,
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log) as git,  # noqa: S603
        ):
            output = git.stdout.read(limit + 1) if git.stdout else b""
            if len(output) > limit:
                git.kill()
                raise InputError(f"larger than the limit of {limit >> 20} MiB")
            git.wait()
            log.seek(0)
            errors = log.readline()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot run git: {error}") from error
    if git.returncode:
        reason = errors.decode(errors="replace").strip()
        raise InputError(f"git {arguments[0]}: {reason or 'no common ancestor; fetch the full history'}")
    return output.decode(errors="backslashreplace")
