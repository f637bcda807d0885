"""Proves that nothing in the repository refers to a renamed file, by either name."""

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from demur.kinds.changes.diff import FileChange
from demur.kinds.changes.paths import is_read_as_text, is_test
from demur.kinds.changes.proofs.unproved import UnprovedError

Mentions = Callable[[str, Sequence[str]], bool]
"""Whether anything may refer to this file, as by holding one of these texts in any letter case."""

MAX_RENAMES = 20
_IMAGES = frozenset({".png", ".jpg", ".jpeg", ".gif", ".webp"})
# Go, Java and Terraform load whole folders, and settings are found by name.
_LOADED_ON_REQUEST = frozenset({".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".bash"})
_PLAIN_STEM = re.compile(r"[a-z][a-z0-9_-]{2,99}")
_FOUND_BY_NAME = re.compile(
    r".*(?:file|conf|config|rc|customize|test|spec|hook|plugin|setup|install|build|deploy|migrat|worker).*"
    r"|index|main|app|application|server|manage|settings|[aw]sgi|models|admin|apps|tasks|urls|views|signals"
    r"|middleware|instrumentation|proxy|route|page|layout|handler|lambda_function|entrypoint|run|start|env|init"
    r"|favicon|icon|logo"
)
_FOUND_BY_FOLDER = re.compile(
    r".*\.d|.*(?:migrat|plugin|hook|cron|test).*|(?:version|page|route|app|api|function|command|task|job|dag|seed"
    r"|workflow|action|handler|controller|model|initializer|extension|addon|module|provider|layout|store|util"
    r"|composable|server|config|asset|spec|step|feature|role|rule|check|agent|tool|templatetag)s?"
    r"|middleware|library|public|static|www|cgi-bin|s?bin|etc|debian|res|resources|ci|src|lib"
)
_KNOWS_ITS_NAME = re.compile(
    r"__name__(?! == )|__spec__|__file__|module\.(?:filename|id)|__filename"
    r"|import\.meta|argv\[[01]\]|\$\{?0|BASH_SOURCE"
)


class RenameProver:
    """For one change, since each proof searches the whole repository."""

    def __init__(self, mentions: Mentions | None) -> None:
        self._mentions, self._left = mentions, MAX_RENAMES

    def prove(self, file: FileChange) -> str:
        old, new = PurePosixPath(file.old_path), PurePosixPath(file.new_path)
        if file.lines or file.copied or not file.moved:
            raise UnprovedError("is a copy, or is both moved and edited")
        if (old.parent, old.suffix) != (new.parent, new.suffix):
            raise UnprovedError("moves to another folder or ending, where it may be loaded differently")
        if _is_discovered(old) or _is_discovered(new):
            raise UnprovedError("is renamed, and tools may find such a file by its name or folder")
        if self._mentions is None:
            raise UnprovedError("is renamed, and a diff cannot show what refers to it", "give a git range")
        if new.suffix not in _IMAGES and (file.after is None or _KNOWS_ITS_NAME.search(file.after)):
            raise UnprovedError("is renamed, and may read its own name")
        self._left -= 1
        if self._left < 0:
            raise UnprovedError(f"is one of more than {MAX_RENAMES} renames", "split the change")
        if self._mentions(file.new_path, [*new.parts[:-1], *_references(old), *_references(new)]):
            raise UnprovedError("is renamed, and something may refer to its folders or one of its names")
        return f"renamed from {old.name}, unedited, and nothing in the repository refers to either name"


def _is_discovered(path: PurePosixPath) -> bool:
    return (
        path.suffix not in _LOADED_ON_REQUEST | _IMAGES
        or len(path.parts) == 1  # Where most tools look for their files.
        or not str(path).isascii()
        or not _PLAIN_STEM.fullmatch(path.stem)
        or path.stem in sys.stdlib_module_names
        or _FOUND_BY_NAME.fullmatch(path.stem) is not None
        or any(_FOUND_BY_FOLDER.fullmatch(folder.lower()) for folder in path.parts[:-1])
        or is_test(str(path))
        or is_read_as_text(str(path))
    )


def _references(path: PurePosixPath) -> list[str]:
    """The name, and patterns such as `check_*` that would match it."""
    stem, ends = path.stem, range(1, len(path.stem))
    return [
        stem,
        *(f"{stem[:at]}*" for at in ends if at > 1),
        *(f"*{stem[at:]}." for at in ends),
        *(f"*{word}" for word in re.findall("[a-z0-9]{2,}", stem)),
        *(f"{word}*" for word in re.findall("[a-z0-9]{2,}", stem)),
        # Not at the start of a line, as in `.gitignore`.
        *(f"{before}*{path.suffix}" for before in f"/ \"'(]{stem[0]}"),
    ]
