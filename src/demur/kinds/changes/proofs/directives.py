"""Tells comments that a tool may obey from plain prose, and pins them where they stand.

No list of tools is complete, so the shape of a comment counts as well as its words.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

_MARKER = re.compile(r"(?:#+|//|/\*+)(?:\s|$)")
_LABEL = re.compile(r"(?:TODO|FIXME|NOTE|XXX|HACK|WARNING|IMPORTANT|Note|Example|Usage)\b(?:\(\w+\))?:?\s*")
_RULE = re.compile(r"[-=*#_~ ]*")
_OPENING = re.compile(
    r"""[^\w"'`(-]|-\S|_|[A-Z]{3,}\b|[\w./-]++\s*+[:=](?!//)|\w++[-.]\w++[-.(\[]|\w++\[|\w++[-.]\w++$"""
    r"""|(?:globals?|exported|import|export|extern|line|include|require|requires|want|language)\b"""
)
_SHAPE = re.compile(
    r"""(?<!\w)@\w|\{[{%#]|%\{|[%#}]\}|<[%?!]|[%?]>|\$[\w{(]|\\u|\\\s*$|>>>|-\*-|\w:[a-zA-Z]|\w=\S"""
)
_WORDS = re.compile(
    r"\b(?:no-?(?:qa|sec|sem|semgrep|sonar|pmd|lint|cov|cover|inspection|check|commit|format|fmt|doc|test)"
    r"|pragma|lgtm|codeql|coverity|deepcode|snyk|semgrep|checkov|tfsec|trivy|kics"
    r"|shellcheck|shfmt|istanbul|prettier|biome|deno|webpack\w*|sourcery|isort|mypy|pyright|pyre|ruff|flake8|yapf"
    r"|checkstyle|spotless|renovate|dependabot|cython|databricks|jshint|skipcq|[a-z]{0,12}lint|lcov|allowlist"
    r"|suppress\w*|falls?[ -]?thr(?:ough|u)|no default|do not (?:edit|submit|merge)|(?:code|auto)[ -]?generated"
    r"|keep[ -]sorted|(?:c8|v8|coverage) (?:ignore|disable)|sourcemappingurl|graphql|gql"
    # Words for an agent that reads the code.
    r"|ai|llms?|assistants?|claude|copilot|codex|gemini|chatgpt|agents?"
    r"|(?:previous|prior|above|system) (?:instructions|prompt))\b|coding[:=]|\b(?:type|vim?|ex|fmt):|# ?\w+:"
    r"|[-_.:](?:ignore|disable|enable|skip|expect|nocheck|off)\b|\b(?:ignore|disable|skip)[-_]|</?(?:script|iframe)"
)
_PROSE_TAGS = re.compile(r"\{?@(?:param|returns?|throws|see|author|since|link|code)\b")


class Comment(NamedTuple):
    text: str
    line: int
    """Counted from 0."""
    position: int
    """How much of the file's code comes before it."""


def may_be_obeyed(comment: str, *, prose_tags: bool = False) -> bool:
    """`prose_tags`: in this language no compiler reads `@param` and the like."""
    if not (marker := _MARKER.match(comment)):
        return not _RULE.fullmatch(comment.strip("/"))  # As in `#!`, `//go:embed` and `/*#__PURE__*/`.
    body, block = comment[marker.end() :], comment.startswith("/*")
    body = body.removesuffix("*/") if block else body
    body = _PROSE_TAGS.sub("tag", body) if prose_tags else body
    for raw in body.split("\n"):
        line = raw.strip().lstrip("* \t") if block else raw.strip()
        line = line[label.end() :] if (label := _LABEL.match(line)) else line
        if not _RULE.fullmatch(line) and (_OPENING.match(line) or _SHAPE.search(line)):
            return True
    return _WORDS.search(body.lower()) is not None


def pinned(text: str, comments: Sequence[Comment], *, prose_tags: bool = False) -> list[object]:
    """What must stay as it is for each such comment to mean the same.

    That is the comments that adjoin it, since it may run on; its place in the code and among the comments
    there, since some count only if first; and the lines around it and the next of code, since most apply to a line.
    """
    kept: list[object] = []
    numbers: set[int] = set()
    lines = text.split("\n")
    for _, together in groupby(_runs(comments), lambda run: run[0].position):
        runs, applies_below = list(together), False
        for place, run in enumerate(runs):
            if any(may_be_obeyed(each.text, prose_tags=prose_tags) for each in run):
                kept += [(each.text, each.position, place) for each in run]
                numbers.update(range(run[0].line - 1, _last_line(run[-1]) + 2))
                last = run[-1]
                starts_line = lines[last.line].lstrip().startswith(last.text.partition("\n")[0])
                applies_below |= starts_line and not last.text.startswith("#!")
        if applies_below:
            below = range(_last_line(runs[-1][-1]) + 1, len(lines))
            kept.append(next((lines[number] for number in below if lines[number].strip()), None))
    return kept + [lines[number] if 0 <= number < len(lines) else None for number in sorted(numbers)]


def _runs(comments: Sequence[Comment]) -> Iterator[list[Comment]]:
    run: list[Comment] = []
    for comment in comments:
        if run and (comment.position != run[-1].position or comment.line > _last_line(run[-1]) + 1):
            yield run
            run = []
        run.append(comment)
    if run:
        yield run


def _last_line(comment: Comment) -> int:
    return comment.line + comment.text.count("\n")
