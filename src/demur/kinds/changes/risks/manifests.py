"""The packages that a manifest names. It is read by line, since a hunk of one does not parse."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from demur.kinds.changes.risks.languages import Language
from demur.kinds.changes.risks.sides import Side

Lines = dict[int, str]
Named = Iterator[tuple[int, str, str]]
"""A line's number, the package, and what follows its name."""

_NAME = r"[A-Za-z0-9][\w.-]{0,100}+"
_REQUIREMENT = rf"({_NAME})((?:\[[\w, -]{{0,80}}\])? *+(?:[<>=~!]=|[<>@;(]|$).*)"
_LIST_OF_PACKAGES = r"(?i)(?:dependenc(?:ies|y-groups)|requires?|require-dev|packages|extras_require)$"


class Package(NamedTuple):
    number: int
    name: str
    from_address: bool
    """It is fetched from a URL or a repository, not from the registry."""


def packages_in(side: Side) -> list[Package]:
    if (read := _reader(side)) is None:
        return []
    return [
        Package(number, name.lower(), re.search(r"://|\bgit(?:hub)?[+:@ ]|\"npm:", rest) is not None)
        for number, name, rest in read({number: text[:1000].strip() for number, text in side.known.items()})
    ]


def _matching(pattern: str) -> Callable[[Lines], Named]:
    def read(lines: Lines) -> Named:
        for number, text in lines.items():
            if found := re.match(pattern, text):
                yield number, found[1], text[found.end(1) :].partition(" #")[0]

    return read


def _json(lines: Lines) -> Named:
    section = None
    for number, text in lines.items():
        section = section if number - 1 in lines else None
        if opened := re.match(r'"([^"]++)" *+: *+[{\[]', text):
            section = opened[1]
        elif text.startswith(("}", "]")) or number == 1:
            section = ""
        if section is None:  # Its heading is above the hunk, so only the value can tell.
            pattern = (
                r'"(?!version"|node"|npm")([@\w./-]++)" *+: *+("(?:[\^~>=]{0,2}\d|\*"|latest"|git\+|npm:).*)'
            )
        elif re.search(_LIST_OF_PACKAGES, section):
            pattern = r'"([@\w./-]++)" *+: *+("[^"]*+")'
        else:
            continue
        yield from ((number, name, rest) for name, rest in re.findall(pattern, text))


def _toml(lines: Lines) -> Named:
    """Also setup.py, whose lists look the same."""
    table = key = None
    for number, text in lines.items():
        if number - 1 not in lines:
            table = key = None
        if text.startswith("#"):
            continue
        if heading := re.fullmatch(r"\[+([\w.'\"() =-]++)\]+", text):
            table, key = heading[1], ""
            if single := re.search(rf"dependencies\.({_NAME})$", table):
                yield number, single[1], ""
            continue
        listed = re.search(_LIST_OF_PACKAGES, table or "") is not None
        if entry := re.match(rf"[\"']?({_NAME})[\"']? *+[=:](?!=) *+(.*)", text):
            key, text = entry.groups()
            pinned = re.match(r"\"[\^~]\d|\{ *+(?:version|git) ", text)
            if not text.startswith("[") and (listed or (table is None and pinned)):
                yield from [(number, key, text)] * (key != "python")
                continue
        listed = listed or (key != "packages" and re.search(_LIST_OF_PACKAGES, key or "") is not None)
        for _, item in re.findall(r"([\"'])(.*?)\1", text.partition(" #")[0]):
            found = re.match(_REQUIREMENT, item)
            if found and (listed or (table is None and re.match(r"[^;]*?[<>=~@]", found[2]))):
                yield number, found[1], found[2]
        if text.endswith(("]", "],")):
            key = ""


_READERS = {
    r"(?:.*[-_])?requirements.*\.(?:txt|in)": _matching(
        rf"(?:-e )?({_NAME})(?:\[| *+(?:[<>=~!@;#]|$)|\+\w+://)"
    ),
    r"pyproject\.toml|cargo\.toml|pipfile|setup\.py": _toml,
    r"setup\.cfg": _matching(rf"(?!python_requires)({_NAME})(?:\[[\w,]*\])? ?(?:[<>=~]=|[<>])"),
    r"metadata|pkg-info": _matching(rf"Requires-Dist: ({_NAME})"),
    r"package\.json|composer\.json": _json,
    r"go\.mod": _matching(r"(?:require |replace .*=> )?([\w-]++\.[\w./-]++) v\d(?!.*// indirect)"),
    r"gemfile|.*\.gemspec": _matching(r"(?:gem|\w+\.add_\w*dependency)[ (][\"']([\w.-]++)"),
    r"pom\.xml": _matching(r"<artifactId>([\w.-]++)"),
    r"build\.gradle(?:\.kts)?": _matching(r"\w++[ (][\"']([\w.-]++:[\w.-]++)"),
    r".*\.csproj": _matching(r"<PackageReference Include=\"([\w.-]++)"),
}
_MANIFEST = "|".join(f"({name})" for name in _READERS)
_ACTIONS = _matching(r"(?:- )?uses: *+[\"']?(?!actions/)([\w-]++/[\w.-]++)")


def _reader(side: Side) -> Callable[[Lines], Named] | None:
    if side.language is Language.WORKFLOW:
        return _ACTIONS
    in_folder = "requirements/" in side.path and side.name.endswith((".txt", ".in"))
    found = re.fullmatch(_MANIFEST, "requirements.txt" if in_folder else side.name[-100:])
    return list(_READERS.values())[found.lastindex - 1] if found and found.lastindex else None
