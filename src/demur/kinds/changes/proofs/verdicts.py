"""Puts each file of a change in a class, and says why."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from demur.kinds.changes import fields
from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.paths import is_documentation, is_plain_path, is_test
from demur.kinds.changes.proofs.locks import is_bump, is_lock_file
from demur.kinds.changes.proofs.renames import Mentions, RenameProver
from demur.kinds.changes.proofs.syntax import SyntaxProver
from demur.kinds.changes.proofs.unproved import UnprovedError

_MOST_UNPROVED = 200
_LICENCE = re.compile(r"(?:.*/)?(?:licen[cs]e|copying)(?:[-.](?:mit|apache|bsd))?(?:\.txt)?", re.IGNORECASE)
_YEARS = r"(?:19|20)\d\d(?:(?: ?[-\u2013] ?|, ?)(?:19|20)\d\d)*\b"
_COPYRIGHT = re.compile(rf"\s*+((?:(?:copyright|\(c\)|\u00a9):?\s*+)++){_YEARS}", re.IGNORECASE)


class FileClass(Enum):
    DOCUMENTATION = auto()
    PROVED = auto()
    TEST = auto()
    LOCK_BUMP = auto()
    OTHER = auto()


class Verdict(NamedTuple):
    path: str
    file_class: FileClass
    grounds: str = ""
    unproved: str = ""


_FACT_OF = {
    FileClass.TEST: fields.TESTS_ONLY,
    FileClass.LOCK_BUMP: fields.LOCK_BUMPS_ONLY,
    FileClass.PROVED: fields.PROVED_HARMLESS,
}


def verdicts_on(files: Sequence[FileChange], mentions: Mentions | None = None) -> list[Verdict]:
    syntax, renames = SyntaxProver(), RenameProver(mentions)
    return [_verdict(file, syntax, renames) for file in files]


def facts_from(verdicts: Sequence[Verdict], *, explain: bool) -> dict[str, list[str]]:
    classes = {each.file_class for each in verdicts}
    beyond_prose = classes - {FileClass.DOCUMENTATION}
    widest = beyond_prose - {FileClass.PROVED} or beyond_prose
    unproved = [f"{each.path} {each.unproved}." for each in verdicts if each.unproved]
    return {
        fields.DOCUMENTATION_ONLY: ["true"] * (classes == {FileClass.DOCUMENTATION}),
        fields.CLASS: [fact for each, fact in _FACT_OF.items() if widest == {each}],
        fields.PROOF: [f"{each.path}: {each.grounds}" for each in verdicts if FileClass.OTHER not in classes],
        fields.UNPROVED: unproved[:_MOST_UNPROVED] if explain else [],
    }


def _verdict(file: FileChange, syntax: SyntaxProver, renames: RenameProver) -> Verdict:
    modes = {file.old_mode, file.new_mode} - {""}
    if file.binary or modes not in (set(), {"100644"}, {"100755"}) or not all(map(is_plain_path, file.paths)):
        why = UnprovedError("is binary or a link, changes its mode, or has an unusual path")
        return Verdict(file.path, FileClass.OTHER, unproved=str(why))
    if "100755" not in modes and (prose := _as_prose(file)):
        return Verdict(file.path, FileClass.DOCUMENTATION, prose)
    edited = file.old_path == file.new_path
    try:
        if not (file.old_path and file.new_path):
            raise UnprovedError("is new" if file.new_path else "is deleted")
        if edited and is_lock_file(file.path):
            return _lock_verdict(file)
        return Verdict(file.path, FileClass.PROVED, (syntax if edited else renames).prove(file))
    except UnprovedError as error:
        if all(map(is_test, file.paths)):
            why = UnprovedError(
                "is a test, and tests run in CI", "a policy rule on `tests_only` would pass it"
            )
            return Verdict(file.path, FileClass.TEST, "a test", str(why))
        return Verdict(file.path, FileClass.OTHER, unproved=str(error))


def _lock_verdict(file: FileChange) -> Verdict:
    if file.before is None or file.after is None:
        raise UnprovedError("is a lock file that is not known whole", "give a git range")
    if not is_bump(file.path, file.before, file.after):
        raise UnprovedError("does more than raise the versions of the same packages, with hashes")
    why = UnprovedError("raises locked versions", "a policy rule on `lock_bumps_only` would pass it")
    grounds = "higher versions of the same packages, from the same registry, with hashes"
    return Verdict(file.path, FileClass.LOCK_BUMP, grounds, str(why))


def _as_prose(file: FileChange) -> str:
    edited = file.old_path == file.new_path
    if all(map(is_documentation, file.paths)):
        # Where letter case is ignored, an agent would take a new one for AGENTS.md.
        return "documentation" * (edited or not file.new_path.endswith("/agents.md"))
    if edited and _LICENCE.fullmatch(file.path) and is_documentation(f"{file.path}.md") and file.lines:
        return "only the years of a copyright notice" * (_undated(file, "+") == _undated(file, "-"))
    return ""


def _undated(file: FileChange, without: str) -> list[str]:
    side = (line[1:] for line in file.lines if line[0] != without)
    return [_COPYRIGHT.sub("\\1\n", line, count=1) if _COPYRIGHT.match(line) else line for line in side]
