"""A strict parser of unified diffs. Any line that it cannot place is an error: none is passed over."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from demur.core.errors import InputError

NO_FILE = "/dev/null"
MAX_PATH = 4096

_HUNK = re.compile(r"@@ -\d{1,9}(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_HEADER = re.compile(
    r"(old mode|new mode|new file mode|deleted file mode|rename from|rename to|copy from|copy to|index"
    r"|similarity index|dissimilarity index) (.*)"
)
_BINARY = re.compile(r"Binary files (?=.{1,8300}$(?<= differ))(.+) and (.+) differ")
_MODE = re.compile(r"(?:100644|100755|120000|160000)?")
_MAIL_START = re.compile(r"From [0-9a-f]{40} |commit [0-9a-f]{40}")
_MAIL_BASE = re.compile(r"(?:base-commit|prerequisite-patch-id): (?:[0-9a-f]{40}|[0-9a-f]{64})")
_QUOTED = r'"(?:[^"\\]|\\.)*"'


@dataclass
class FileChange:
    old_path: str = ""
    """Empty for a new file; likewise `new_path` for a deleted one."""
    new_path: str = ""
    old_mode: str = ""
    new_mode: str = ""
    moved: bool = False
    copied: bool = False
    """With `moved`: the old file stays."""
    binary: bool = False
    blob: str = ""
    """Identifies content that the diff does not show."""
    lines: list[str] = field(default_factory=list)
    """The hunks, headers included."""
    before: str | None = None
    after: str | None = None
    """The whole file on each side, where that is known for certain. Empty where there is no file."""

    @property
    def path(self) -> str:
        return self.new_path or self.old_path

    @property
    def paths(self) -> list[str]:
        return [path for path in dict.fromkeys((self.old_path, self.new_path)) if path]

    def added(self) -> Iterator[tuple[int, str]]:
        """Each added line, with its number in the new file."""
        number = 0
        for line in self.lines:
            if line[0] == "@" and (hunk := _HUNK.match(line)):
                number = int(hunk[2])
            elif line[0] in "+ ":
                if line[0] == "+":
                    yield number, line[1:]
                number += 1


@dataclass
class Patch:
    files: list[FileChange]
    message: str = ""


def parse_diff(text: str) -> Patch:
    lines = text.removesuffix("\n").split("\n")
    if all(line.endswith("\r") for line in lines[:-1]):  # Saved on Windows; otherwise a CR is content.
        lines = [line.removesuffix("\r") for line in lines]
    return _Parser(lines).patch()


class _Parser:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._at = 0

    def patch(self) -> Patch:
        files, prose = [], []
        in_prose = True
        while self._at < len(self._lines):
            line = self._peek()
            if line.startswith(("diff --cc ", "diff --combined ")):
                raise self._error("a combined diff of a merge; diff against one parent instead")
            if line.startswith("diff --git "):
                files.append(self._git_file())
            elif line.startswith("--- ") and self._peek(1).startswith("+++ "):
                files.append(self._with_hunks(FileChange()))
            elif binary := _BINARY.fullmatch(self._peek()):
                self._at += 1
                files.append(FileChange(*_relative(*map(_path, binary.groups())), binary=True))
            else:
                in_prose = in_prose or line == "-- " or _MAIL_START.match(line) is not None
                self._require_harmless(line, in_prose)
                prose.append(self._take())
                continue
            in_prose = False
        if not files:
            raise InputError("holds no change: it is not a unified diff, or it is empty")
        return Patch(files, "\n".join(prose).strip())

    def _require_harmless(self, line: str, in_prose: bool) -> None:
        """`patch` applies more than unified diffs, so text that it might act on cannot count as a message."""
        if line.startswith(("Only in ", "Submodule ")) and (not in_prose or ": " in line or ".." in line):
            raise self._error("names a change that it does not show; use `diff -N` or `git diff`")
        if _MAIL_BASE.fullmatch(line):
            return
        bare = line.lstrip(" \tX")
        if bare.startswith(("@@ -", "***************", "diff --git ")) or re.fullmatch(
            r"\d+(,\d+)?[acd](\d+(,\d+)?)?", bare
        ):
            raise self._error("a hunk outside any file's unified diff")
        if not in_prose and line.strip() and not line.startswith(("diff ", "Index: ", "====")):
            raise self._error("a line that belongs to no hunk; the hunk's counts may be wrong")

    def _git_file(self) -> FileChange:
        start = self._at
        names = self._take().removeprefix("diff --git ")
        change = FileChange(*_git_paths(names))
        renamed = {}
        while header := _HEADER.fullmatch(self._peek()):
            if header[2] != header[2].rstrip() and not header[1].startswith(("rename", "copy")):
                raise self._error("white space after a header; an editor may have changed the line ends")
            _apply_header(change, *header.groups())
            if not all(map(_MODE.fullmatch, (change.old_mode, change.new_mode))):
                raise self._error("not a file mode that git writes")
            if header[1].startswith(("rename", "copy")):
                renamed[header[1].split()[1]] = header[2]
            self._at += 1
        # `git apply` follows the rename headers, and `patch` the first line.
        if renamed and not _same_names(names, renamed.get("from", ""), renamed.get("to", "")):
            raise self._error("the file's headers name different paths")
        if self._peek().startswith("--- "):
            self._with_hunks(change)
        elif _BINARY.fullmatch(self._peek()) or self._peek() == "GIT binary patch":
            change.binary = True
            self._at += 1
            content = self._at
            while re.fullmatch(r"(literal|delta) \d+", self._peek()):
                while self._peek():
                    self._at += 1
                self._at += 1
            change.blob += "".join(self._lines[content : self._at])
        elif self._at == start + 1:
            raise self._error("a file's header with no change after it")
        if not change.paths:
            raise InputError(f"line {start + 1}: cannot tell which file is meant")
        return change

    def _with_hunks(self, change: FileChange) -> FileChange:
        if not self._peek(1).startswith("+++ "):
            raise self._error("--- with no +++ after it")
        named = _path(self._take()[4:]), _path(self._take()[4:])
        if not change.paths:
            change.old_path, change.new_path = _relative(*named)
        elif (change.old_path, change.new_path) not in (named, _relative(*named)):
            raise self._error("the file's headers name different paths")
        if not (change.paths and _HUNK.match(self._peek())):
            raise self._error("expected a hunk of a named file")
        while hunk := _HUNK.match(self._peek()):
            change.lines.append(self._take())
            self._hunk(change.lines, int(hunk[1] or 1), int(hunk[3] or 1))
        return change

    def _hunk(self, into: list[str], old: int, new: int) -> None:
        while old > 0 or new > 0 or self._peek().startswith("\\"):
            if self._at >= len(self._lines):
                raise self._error("the diff ends inside a hunk")
            line = self._peek() or " "  # Editors strip the space from a blank context line.
            old -= line[0] in " -"
            new -= line[0] in " +"
            if line[0] not in " +-\\" or old < 0 or new < 0:
                raise self._error("the hunk does not match its counts")
            into.append(line)
            self._at += 1

    def _peek(self, ahead: int = 0) -> str:
        at = self._at + ahead
        return self._lines[at] if at < len(self._lines) else ""

    def _take(self) -> str:
        self._at += 1
        return self._lines[self._at - 1]

    def _error(self, problem: str) -> InputError:
        return InputError(f"line {min(self._at + 1, len(self._lines))}: malformed diff: {problem}")


def _apply_header(change: FileChange, name: str, value: str) -> None:
    match name:
        case "old mode":
            change.old_mode = value
        case "new mode":
            change.new_mode = value
        case "new file mode":
            change.old_path, change.new_mode = "", value
        case "deleted file mode":
            change.new_path, change.old_mode = "", value
        case "rename from" | "copy from":
            change.old_path, change.moved, change.copied = _path(value), True, name == "copy from"
        case "rename to" | "copy to":
            change.new_path = _path(value)
        case "index":
            change.blob, _, mode = value.partition(" ")
            if not (change.old_mode or change.new_mode):
                change.old_mode = change.new_mode = mode


def _same_names(names: str, old: str, new: str) -> bool:
    """Whether the first line names these two paths, each perhaps quoted and under a prefix such as `a/`."""
    old, new = (re.escape(path.removeprefix('"')) for path in (old, new))
    return bool(old and new and re.fullmatch(f'"?(?:./)?{old} "?(?:./)?{new}', names))


def _git_paths(names: str) -> tuple[str, str]:
    """Unquoted names may hold spaces. They are the same name twice unless later headers name a rename."""
    _require_short(names[: len(names) // 2])
    if quoted := re.fullmatch(f"({_QUOTED}) ({_QUOTED})", names):
        old, new = _relative(*map(_path, quoted.groups()))
    else:
        middle = len(names) // 2
        old, new = _relative(names[:middle], names[middle + 1 :])
    return (old, new) if old == new else ("", "")


def _path(text: str) -> str:
    _require_short(text)
    if quoted := re.match(_QUOTED, text):
        try:
            return codecs.escape_decode(quoted[0][1:-1].encode())[0].decode(errors="backslashreplace")
        except ValueError:
            raise InputError("malformed diff: a quoted path has a broken escape") from None
    path = text.partition("\t")[0]
    return "" if path == NO_FILE else path


def _require_short(path: str) -> None:
    if len(path) > MAX_PATH:
        raise InputError(f"malformed diff: a path is longer than {MAX_PATH:,} characters")


def _relative(old: str, new: str) -> tuple[str, str]:
    """Without the `a/` and `b/`, or other top folders, that tell the two sides apart."""
    (old_top, _, old_rest), (new_top, _, new_rest) = old.partition("/"), new.partition("/")
    one_letter = all(
        len(top) == 1 and rest for top, rest in ((old_top, old_rest), (new_top, new_rest)) if top or rest
    )
    if old_top != new_top and (one_letter or old_rest == new_rest != ""):
        return old_rest, new_rest
    return old, new
