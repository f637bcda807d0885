"""Tells diffs, plans and whole files apart, and reads each as one case."""

import hashlib
import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from demur.core.case import Case
from demur.core.errors import InputError
from demur.files.reading.documents import Unreadable
from demur.files.reading.fields import DuplicateKeys, encodable
from demur.files.reading.json_stream import json_object
from demur.files.reading.sources import STDIN, name_of, open_text, suffix_of
from demur.kinds.changes import fields, git
from demur.kinds.changes.cases import patch_case
from demur.kinds.changes.diff import FileChange, Patch, parse_diff
from demur.kinds.changes.plan import plan_case, refuse_plan_log
from demur.kinds.changes.scanning import Scanning
from demur.kinds.changes.whole import fill_from_diff, fill_from_git

MAX_CHANGE = 32 << 20

_DIFF_START = re.compile(r"diff -|--- .*\n\+\+\+ |@@ -\d|Index: |(?:From|commit) [0-9a-f]{40}")
# Even a damaged plan must not be read as a plain file, which would record its secrets.
_PLAN_START = re.compile(
    r'\s*\{(?=\s*"format_version"|.*?"(?:terraform_version|resource_changes)"\s*:)', re.DOTALL
)
_PLAN_LINE = re.compile(r'^\{\s{0,20}"format_version"', re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class ChangeReader:
    description: str = ""
    """Such as a pull request's; untrusted, like a commit message."""
    scanning: Scanning = field(default_factory=Scanning)
    each_commit: bool = False
    formats: Sequence[str] = fields.FORMATS

    def read(self, path: Path) -> Iterator[Case | Unreadable]:
        """A name that is no file is taken for a git range or commit."""
        try:
            # The change itself can add a file named like the range that is to judge it.
            if not path.is_absolute() and path.exists() and git.is_revision(path.as_posix()):
                raise InputError("both a file and a git range; give an absolute path, or commit ids")
            if path.is_dir():
                yield self._from_files(_files_under(path))
            elif path == STDIN or path.exists():
                yield self._from_text(_read_text(path), path)
            else:
                yield from self._from_git(path.as_posix())
        except InputError as error:
            yield Unreadable(name_of(path), None, str(error))

    def case(self, record: Mapping[str, Any] | str | bytes) -> Case:
        """Read a diff, or a plan as text or as a mapping."""
        if isinstance(record, Mapping):
            return self.scanning.added_to(plan_case(dict(record), self.description), [])
        text = record.decode(errors="backslashreplace") if isinstance(record, bytes) else encodable(record)
        return self._from_text(_within_limit(text), STDIN)

    def _from_text(self, raw: str, path: Path) -> Case:
        text, suffix = encodable(raw), suffix_of(path)
        if _PLAN_START.match(text):
            document = json_object(text)
            if isinstance(document, DuplicateKeys):
                raise InputError("malformed plan: a key is repeated")
            return self.case(document)
        if suffix == ".tfplan" or (text.startswith("PK") and "tfplan" in text[:200]):
            raise InputError("a binary plan; give the output of `terraform show -json` instead")
        # A source file that merely quotes a diff must not be read as that diff.
        like_diff = suffix in ("", ".txt") and _DIFF_START.match(text)
        if like_diff and not suffix and path != STDIN and path.is_file():
            raise InputError("may be a diff or a script; name a diff *.diff, or give it on standard input")
        if like_diff or path == STDIN or suffix in (".diff", ".patch"):
            if "\n@@ -" not in text:  # A diff's message may quote a plan.
                refuse_plan_log(text, "")
            patch = parse_diff(text)
            fill_from_diff(patch.files)
            return self._from_patch(patch, "diff")
        if suffix == ".json" and not text.strip():
            raise InputError("is empty; the command that wrote it may have failed")
        return self._from_files([(path, raw)])

    def _from_git(self, revisions: str) -> Iterator[Case | Unreadable]:
        if not self.each_commit:
            yield self._revision(revisions)
            return
        for commit in git.commits_in(revisions):
            try:
                yield self._revision(commit)
            except InputError as error:
                yield Unreadable(commit, None, str(error))

    def _revision(self, revisions: str) -> Case:
        try:
            revision = git.read_range(revisions, MAX_CHANGE)
        except InputError as error:
            raise InputError(f"no such file, and not usable as a git range ({error})") from error
        patch = Patch(parse_diff(revision.diff).files if revision.diff else [], revision.message)
        fill_from_git(patch.files, revision.head)
        return self._from_patch(patch, "git", revision.base, revision.head)

    def _from_files(self, files: Sequence[tuple[Path, str]]) -> Case:
        return self._from_patch(Patch([_as_new_file(*each) for each in files]), "files")

    def _from_patch(self, patch: Patch, source: str, base: str = "", head: str = "") -> Case:
        message = "\n\n".join(filter(None, [patch.message, encodable(self.description)]))
        mentions = partial(git.mentions, head) if head else None
        case = patch_case(Patch(patch.files, message), source, base, head, mentions)
        return self.scanning.added_to(case, patch.files)


def _read_text(path: Path) -> str:
    with open_text(path) as stream:
        return _within_limit(stream.read(MAX_CHANGE + 1))


def _within_limit(text: str) -> str:
    if len(text) > MAX_CHANGE:
        raise InputError(f"larger than the limit of {MAX_CHANGE >> 20} MiB")
    return text


def _files_under(folder: Path) -> list[tuple[Path, str]]:
    files, size = [], 0
    for path in sorted(folder.rglob("*")):
        if ".git" not in path.relative_to(folder).parts and (path.is_symlink() or path.is_file()):
            files.append((path, str(path.readlink()) if path.is_symlink() else _read_text(path)))
            if (size := size + len(files[-1][1])) > MAX_CHANGE:
                raise InputError(f"larger than the limit of {MAX_CHANGE >> 20} MiB")
    if not files:
        raise InputError("holds no files")
    return files


def _as_new_file(path: Path, raw: str) -> FileChange:
    """Named from the working folder, or by its own name if it lies outside."""
    text = encodable(raw)
    if _PLAN_START.match(text) or _PLAN_LINE.search(text):
        raise InputError(f"{path.name} holds a Terraform plan or state; give a plan by itself, as JSON alone")
    refuse_plan_log(text, suffix_of(path))
    absolute = path.parent.resolve() / path.name
    name = absolute.relative_to(Path.cwd() if absolute.is_relative_to(Path.cwd()) else absolute.anchor)
    change = FileChange(new_path=encodable(name.as_posix()), new_mode="120000" if path.is_symlink() else "")
    executable = bool(path.lstat().st_mode & stat.S_IXUSR)
    change.blob = f"{hashlib.sha256(raw.encode(errors='surrogatepass')).hexdigest()} {executable}"
    if "\0" in text:
        change.binary = True
    else:
        change.before, change.after = "", text
        lines = text.removesuffix("\n").split("\n")
        change.lines = [f"@@ -0,0 +1,{len(lines)} @@", *(f"+{line}" for line in lines)]
    return change
