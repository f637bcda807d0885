"""Who owns a path, by GitHub's rules for a CODEOWNERS file."""

import glob
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

LOCATIONS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
"""Only the first that exists is read."""
MAX_BYTES = 3_000_000

_WORD = re.compile(r"(?:\\.|[^\s\\])+")
_ESCAPE = re.compile(r"\\(.)")
_OWNER = re.compile(r"@[\w-][\w.-]*(?:/[\w-][\w.-]*)?|[^@]+@[^@]+", re.ASCII)
_ANY_FOLDERS = "**"


class _OwnerRule(NamedTuple):
    segments: list[str]
    owners: tuple[str, ...]
    literals: frozenset[str]
    """Names that a matching path must hold. Testing these first keeps a long file quick."""


class CodeOwners:
    def __init__(self, text: str) -> None:
        self._last_first = [rule for line in reversed(text.split("\n")) if (rule := _parse(line))]

    def of(self, path: str) -> tuple[str, ...]:
        """`@user`, `@org/team` or e-mail addresses, from the last rule that matches. That rule may name none."""
        names = path.split("/")
        present = frozenset(names)
        for rule in self._last_first:
            if rule.literals <= present and _matches(rule.segments, names):
                return rule.owners
        return ()


def _parse(line: str) -> _OwnerRule | None:
    """None for a comment, and for a line that GitHub skips as invalid."""
    words = _WORD.findall(line)
    words = words[: next((n for n, word in enumerate(words) if word.startswith("#")), None)]
    if not words:
        return None
    pattern, *owners = words
    unsupported = pattern.startswith(("!", "\\#")) or "[" in _ESCAPE.sub("", pattern)
    if unsupported or not all(map(_OWNER.fullmatch, owners)):
        return None
    segments = _ESCAPE.sub(lambda escape: glob.escape(escape[1]), pattern).strip("/").split("/")
    if "/" not in pattern.rstrip("/"):
        segments.insert(0, _ANY_FOLDERS)
    if pattern.endswith("/") or segments[-1] == _ANY_FOLDERS:
        segments += ["*", _ANY_FOLDERS]
    elif segments[-1] != "*":  # Unlike in .gitignore, `docs/*` stops short of subfolders.
        segments.append(_ANY_FOLDERS)
    return _OwnerRule(
        segments, tuple(owners), frozenset(each for each in segments if glob.escape(each) == each)
    )


def _matches(segments: Sequence[str], names: Sequence[str]) -> bool:
    """Follows every reading at once, so that no pattern can make it backtrack."""
    depths = {0}
    for segment in segments:
        if segment == _ANY_FOLDERS:
            depths = set(range(min(depths), len(names) + 1))
        else:
            depths = {n + 1 for n in depths if n < len(names) and fnmatchcase(names[n], segment)}
        if not depths:
            return False
    return len(names) in depths
