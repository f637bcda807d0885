"""A pattern that can never match is an error: its author believes that it allows, or guards, something."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from demur.kinds.actions.directories import Directory

if TYPE_CHECKING:
    from demur.kinds.actions.manifest import Manifest, Tool

_TOOL_PATTERN = re.compile(r"(?:[\w.:/*?-]|\[[^]]+\])+")
_OTHER_WILDCARDS = re.compile(r"[?[]")


def dead_patterns(manifest: "Manifest") -> Iterator[str]:
    """Each with its place, and why."""
    for name, entries in manifest.directories.items():
        try:
            Directory(entry for entry in entries if "*" in entry)
        except ValueError as error:
            yield f"directories.{name}: {error}"
    yield from _starred("trusted_principals", manifest.trusted_principals, "name each principal")
    yield from _tool_names(manifest.tools)
    for name, tool in manifest.tools.items():
        yield from _starred(f"tools.{name}.asked_by", tool.asked_by, "a word already matches by its start")
        yield from _starred(f"tools.{name}", _arguments(tool), "an argument's name already covers its parts")


def _tool_names(names: Iterable[str]) -> Iterator[str]:
    earlier: list[str] = []
    for name in names:
        only_stars = not _OTHER_WILDCARDS.search(name)
        if "*" not in name:
            if not only_stars:
                yield _dead("tools", name, "only a name with * is a pattern")
        elif not _TOOL_PATTERN.fullmatch(name):
            yield _dead("tools", name, "a pattern fits only letters, digits and _ . : / -")
        elif only_stars:
            for wider in (each for each in earlier if fnmatchcase(name, each)):
                yield _dead("tools", name, f"{wider!r} comes first, and fits all that it fits")
            earlier.append(name)


def _arguments(tool: "Tool") -> list[str]:
    listed = [*(tool.targets or ()), *tool.directories, *tool.paths, *tool.urls]
    return [*listed, *tool.comments, *tool.harmless_arguments, tool.command]


def _starred(place: str, texts: Iterable[str], cure: str) -> Iterator[str]:
    return (_dead(place, text, f"* is no wildcard here; {cure}") for text in texts if "*" in text)


def _dead(place: str, pattern: str, why: str) -> str:
    return f"{place}: {pattern!r} can never match: {why}"
