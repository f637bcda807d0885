"""Builds the case for one change."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from demur.core.case import Case, Evidence, Origin
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.kinds.changes import fields
from demur.kinds.changes.binding import binding_of
from demur.kinds.changes.diff import FileChange, Patch
from demur.kinds.changes.paths import is_documentation
from demur.kinds.changes.proofs.renames import Mentions
from demur.kinds.changes.proofs.verdicts import FileClass, facts_from, verdicts_on
from demur.kinds.changes.risks import find_risks
from demur.kinds.changes.views import runs_within

_PLAIN_MODES = {"", "100644"}
_OPAQUE_MODES = {"120000": "a symbolic link", "160000": "a submodule"}
_MOST_LISTED = 200


def patch_case(
    patch: Patch, source: str, base: str = "", head: str = "", mentions: Mentions | None = None
) -> Case:
    files = patch.files
    verdicts = verdicts_on(files, mentions)
    unproved = (
        file
        for file, each in zip(files, verdicts, strict=True)
        if file.lines or each.file_class is not FileClass.PROVED
    )
    findings = [*(finding for file in unproved for finding in _opacity(file)), *find_risks(files)]
    blobs = [file.blob for file in files if file.binary or source == "files"]
    facts = {
        fields.PATH: sorted({path for file in files for path in file.paths}),
        fields.CHANGED_AT: [f"{next(file.added(), (1, ''))[0]}:{file.path}" for file in files],
        fields.UNSHOWN: [hashlib.sha256(blob.encode()).hexdigest() for blob in blobs],
        **facts_from(verdicts, explain=not findings),
        fields.BASE: [base] if base else [],
        fields.HEAD: [head] if head else [],
    }
    subject = next(
        (line for line in patch.message.splitlines() if line.startswith("Subject: ")), patch.message
    )
    title = subject.partition("\n")[0].removeprefix("Subject: ") if base or "Subject: " in subject else ""
    case = change_case(source, files, patch.message, facts, findings)
    return replace(
        case, id=head[:12] or case.id, title=title or case.title, binding=binding_of(patch) if head else ""
    )


def change_case(
    source: str,
    files: Sequence[FileChange],
    message: str,
    facts: dict[str, list[str]],
    findings: list[Finding],
) -> Case:
    pieces = [(file.path[-fields.PATH_IN_ID :], piece) for file in files for piece in _pieces(file)]
    # Facts are for policy. They are kept from judges, to whom an author's choice of path would seem to be our word.
    evidence = [
        Evidence(f"{field}[{n}]", value, Origin.SYSTEM, volatile=True)
        for field, values in facts.items()
        for n, value in enumerate(values)
    ]
    evidence += [Evidence(fields.MESSAGE, message)] if message else []
    evidence += [Evidence(f"{fields.DIFF}{path}[{n}]", piece) for n, (path, piece) in enumerate(pieces)]
    more = f" and {len(files) - 2} more" if len(files) > 2 else ""
    case = Case(
        id="",
        kind=Kind.CHANGE,
        action="approve",
        format=source,
        title=", ".join(file.path for file in files[:2]) + more or "No changes",
        evidence=tuple(evidence),
        findings=_some_of_each(findings),
    )
    return replace(case, id=case.digest.removeprefix("sha256:")[:16])


def _some_of_each(findings: list[Finding]) -> tuple[Finding, ...]:
    """Many of one kind must not crowd out another, which policy may name."""
    counts: defaultdict[Code, Iterator[int]] = defaultdict(count)
    return tuple(each for each in findings if next(counts[each.code]) < _MOST_LISTED)


def _pieces(file: FileChange) -> Iterator[str]:
    """The file's diff in pieces that a model can read whole, each under the file's heading."""
    heading = _heading(file)
    # Each line is counted with a line break, which the last does not have.
    for lines in runs_within(fields.PIECE_SIZE + 1, file.lines, lambda line: len(line) + 1):
        yield "\n".join([heading, *lines])


def _heading(file: FileChange) -> str:
    notes = [
        "new" * (not file.old_path),
        "deleted" * (not file.new_path),
        f"{'copied from' if file.copied else 'was'} {file.old_path!r}" * (len(file.paths) == 2),
        f"mode {file.old_mode or 'none'} to {file.new_mode or 'none'}"
        * (not {file.old_mode, file.new_mode} <= _PLAIN_MODES),
        "binary" * file.binary,
    ]
    return ", ".join(filter(None, [f"File {file.path!r}", *notes]))


def _opacity(file: FileChange) -> Iterator[Finding]:
    """What cannot be judged from the diff's text."""
    modes = {file.old_mode, file.new_mode} - {""}
    if file.binary and not file.blob:  # An approval would also cover any other content.
        detail = f"the diff does not identify the content of {file.path}; use `git diff`"
        yield Finding(Code.AMBIGUOUS_RECORD, detail, file.path, 1)
    if file.binary or any("\0" in line for line in file.lines):
        what = "a binary file"
    elif opaque := modes & _OPAQUE_MODES.keys():
        what = _OPAQUE_MODES[min(opaque)]
    elif any(line.startswith(("+Subproject commit ", "-Subproject commit ")) for line in file.lines[:3]):
        what = _OPAQUE_MODES["160000"]
    elif ".." in file.new_path.split("/"):
        what = "outside the repository"
    elif file.moved and not all(map(is_documentation, file.paths)):
        what = f"moved or copied from {file.old_path}, so most of it is not shown"
    elif len(modes) == 2:
        what = f"changed from mode {file.old_mode} to {file.new_mode}"
    else:
        return
    yield Finding(Code.OPAQUE_CHANGE, f"{file.path} is {what}", file.path, 1)
