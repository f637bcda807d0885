"""Proves that an edit leaves a file's syntax tree as it was. The cheap refusals come before any parser."""

import re
from pathlib import PurePosixPath
from time import thread_time
from tokenize import TokenError

from demur.judges.claims import is_claim
from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.paths import is_read_as_text
from demur.kinds.changes.proofs.unproved import UnprovedError

MAX_FILE = 1 << 20
MAX_PARSED = 4 << 20
"""Characters in one change, both sides counted."""
_MOST_SECONDS = 20

_LANGUAGES = {
    f".{suffix}": language
    for language, suffixes in {
        "Python": "py pyi",
        "JavaScript": "js mjs cjs jsx",
        "TypeScript": "ts mts cts",
        "TSX": "tsx",
        "Go": "go",
        "Java": "java",
        "shell": "sh bash",
        "HCL": "tf tfvars hcl",
        "YAML": "yaml yml",
        "JSON": "json",
        "TOML": "toml",
    }.items()
    for suffix in suffixes.split()
}
_HASHED = re.compile(r"()#.*")
_SLASHED = re.compile(r"""("(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?)|//.*|/\*(?s:.*?)(?:\*/|\Z)""")
_EITHER = re.compile(_SLASHED.pattern + "|#.*")
_ROUGH_COMMENTS = dict.fromkeys(("Python", "shell", "YAML", "TOML"), _HASHED) | {"HCL": _EITHER}
_NOT_WORDS = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0e\uffa0\U000e0100-\U000e01ef]"
)
"""Those that Python takes for printable."""
_CHANGES_CODE = "changes code, strings or docstrings, not only comments and layout"


class SyntaxProver:
    """For one change, whose files share a limit on parsing."""

    def __init__(self) -> None:
        self._left, self._deadline = MAX_PARSED, thread_time() + _MOST_SECONDS

    def prove(self, file: FileChange) -> str:
        """Name the proof, or raise `UnprovedError`."""
        language = _LANGUAGES.get(PurePosixPath(file.path).suffix)
        if language is None:
            raise UnprovedError("is of a type that demur has no parser for")
        if is_read_as_text(file.path):
            raise UnprovedError("may be read by an agent, CI or a test, comments included")
        before, after = file.before, file.after
        if before is None or after is None:
            raise UnprovedError(
                "is not known whole, as UTF-8 text",
                "give a git range, and it can pass if only its comments and layout changed",
            )
        if max(len(before), len(after)) > MAX_FILE:
            raise UnprovedError("is too large to parse")
        if _letters(before, language) != _letters(after, language):
            raise UnprovedError(_CHANGES_CODE)
        if _hides_characters(before) or _hides_characters(after):
            raise UnprovedError("has invisible characters or unusual line ends")
        if (size := len(before) + len(after)) > self._left or thread_time() > self._deadline:
            raise UnprovedError("was not parsed, since the change is too large", "split the change")
        self._left -= size
        _compare(before, after, language)
        if any(is_claim("", line) for line in {line for _, line in file.added()}):
            raise UnprovedError("adds a line that claims approval", "take the claim out")
        return f"the same {language} syntax tree, apart from comments and layout"


def _compare(before: str, after: str, language: str) -> None:
    from demur.kinds.changes.proofs.languages import FORMS

    try:
        old, new = FORMS[language](before), FORMS[language](after)
    except (SyntaxError, ValueError, TokenError, RecursionError, MemoryError) as error:
        raise UnprovedError(f"does not parse as {language}, before or after") from error
    if old.code != new.code:
        raise UnprovedError(_CHANGES_CODE)
    if old.directives != new.directives:
        raise UnprovedError(
            "changes a comment that a tool may obey, or what stands around one",
            "undo that, or get an approval",
        )
    if old.tail != new.tail:
        raise UnprovedError("changes after a here-document begins, where the parser is not trusted")


def _letters(text: str, language: str) -> bytes:
    """Those outside what look like comments. A wrong guess can only cost a proof."""
    parts = _ROUGH_COMMENTS.get(language, _SLASHED).split(text)
    return "".join(filter(None, parts)).encode().translate(None, _NOT_WORDS).lower()


def _hides_characters(text: str) -> bool:
    """Parsers, compilers and editors disagree about which of these end a line."""
    used = "".join(set(text.replace("\r\n", "\n")) - {"\n", "\t"})
    return not used.isprintable() or _INVISIBLE.search(used) is not None
