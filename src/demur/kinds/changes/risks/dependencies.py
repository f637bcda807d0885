"""Packages that a change brings in, and names that are one slip away from a well-known one."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

from demur.core.findings import Code
from demur.kinds.changes.risks.languages import Language
from demur.kinds.changes.risks.manifests import packages_in
from demur.kinds.changes.risks.sides import Hit, Side

_INSTALL = r"\b(?:pip[3x]?|uv|poetry|npm|pnpm|yarn) (?:install|add|i)((?: +[\w@/.=-]{1,100}){1,20})"
_SHORTEST = 5
"""Most shorter names are one edit from some other real package."""


def dependencies_in(side: Side, other: Side) -> Iterator[Hit]:
    """Those on this side's changed lines that the other side does not name. A new version is not new."""
    if packages := packages_in(side):
        changed = {line.number: line for line in side.changed}
        kept = {(_plain(each.name), each.from_address) for each in packages_in(other)}
        # A project's extras may name the project itself.
        own = re.findall(r'(?m)^name = "([\w.-]++)"', "\n".join(side.known.values()))[:1]
        kept |= {(_plain(name), False) for name in own if side.name == "pyproject.toml"}
        for number, name, from_address in packages:
            if number in changed and (_plain(name), from_address) not in kept:
                if imitated := _imitated(name):
                    yield Hit(
                        Code.LOOKALIKE_DEPENDENCY, f"{name} is close to {imitated}", changed[number], name
                    )
                else:
                    what = f"{name} (from outside the registry)" if from_address else name
                    yield Hit(Code.NEW_DEPENDENCY, what, changed[number], what)
    if side.language in Language.DOCUMENT | Language.COMMANDS:
        for line in side.containing((" install ", " add ", "npm i ")):
            for word in " ".join(re.findall(_INSTALL, line.text)).lower().split():
                if imitated := _imitated(name := re.split(r"(?<=.)[=@]", word)[0].rstrip(".")):
                    yield Hit(Code.LOOKALIKE_DEPENDENCY, f"{name} is close to {imitated}", line, name)


def _plain(name: str) -> str:
    return name.replace("_", "-").replace(".", "-")


@lru_cache(maxsize=1024)
def _imitated(name: str) -> str | None:
    name = _plain(name)
    if len(name) < _SHORTEST or name in _well_known() or name.startswith("-"):
        return None
    index = _by_shortened()
    alike = {known for key in (name, *_shortened(name)) for known in index.get(key, ())}
    return min((known for known in alike if _one_slip_apart(name, known)), default=None)


def _one_slip_apart(a: str, b: str) -> bool:
    """A letter added, dropped or replaced, or two neighbours swapped."""
    same = next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a, b = a[same:], b[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _shortened(name: str) -> list[str]:
    return [name[:at] + name[at + 1 :] for at in range(len(name))]


@cache
def _by_shortened() -> dict[str, list[str]]:
    """Two names one slip apart are equal once at most one letter is dropped from each."""
    index: dict[str, list[str]] = {}
    for known in _well_known():
        for key in (known, *_shortened(known)) if len(known) >= _SHORTEST else ():
            index.setdefault(key, []).append(known)
    return index


@cache
def _well_known() -> frozenset[str]:
    text = Path(__file__).with_name("well_known.txt").read_text(encoding="utf-8")
    return frozenset(map(_plain, re.sub("#.*", "", text).split()))
