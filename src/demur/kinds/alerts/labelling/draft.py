"""A Cedar policy that closes only close repeats of alerts labelled benign."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from demur.core.case import UNKNOWN_FORMAT, Case, Severity
from demur.core.errors import InputError
from demur.core.findings import Effect
from demur.judges.pattern import pattern
from demur.kinds.alerts.labelling.profile import gist
from demur.kinds.alerts.labelling.survey import CLAIM_SUFFIX
from demur.kinds.alerts.labelling.verdicts import HistoryLine

MOST_PATTERNS = 300
_PER_LINE = 3
_COMMENT_WIDTH = 160
_SEAL = "// demur label replaces this file only while it is unedited: "
_HEADER = """\
// Drafted by demur label. Read it before use, and delete any rule that you would not sign.
// Each rule closes, with no judge asked, alerts that repeat a benign one in all but times, counters and ids.
// Comments quote untrusted text.
"""


class Draft(NamedTuple):
    text: str
    rules: int
    patterns: frozenset[str]


def draft(lines: Sequence[HistoryLine]) -> Draft:
    decisions = defaultdict[int, list[HistoryLine]](list)
    suspect: set[str] = set()
    for line in lines:
        if line.label == "malicious":
            suspect.update(key.removesuffix(CLAIM_SUFFIX) for key in line.stands_for)
        elif _may_close(line.case):
            decisions[line.decision].append(line)
    repeats = {
        key: count
        for own in decisions.values()
        for line in own
        for key, count in line.stands_for.items()
        if count > 1 and key not in suspect
    }
    kept = {
        key: repeats[key] for key in sorted(repeats, key=lambda key: (-repeats[key], key))[:MOST_PATTERNS]
    }
    rules = [rule for own in decisions.values() if (rule := _rule(own, kept))]
    body = "\n".join([_HEADER, *rules, ""])
    return Draft(f"{body}{_SEAL}{_digest(body)}\n", len(rules), frozenset(kept))


def refuse_to_replace(path: Path) -> None:
    """A draft may replace only an earlier one that nobody has edited."""
    if not path.exists():
        return
    text = path.read_text(encoding="utf-8", errors="replace")
    body, _, seal = text.rpartition(_SEAL)
    if text and seal.strip() != _digest(body):
        raise InputError(
            f"{path} is not an unedited draft, so it is left alone; choose another --draft-policy"
        )


def _may_close(case: Case) -> bool:
    doubted = any(finding.code.effect is not Effect.NOTE for finding in case.findings)
    return case.format != UNKNOWN_FORMAT and case.severity < Severity.CRITICAL and not doubted


def _rule(lines: list[HistoryLine], kept: dict[str, int]) -> str:
    keys = sorted({key for line in lines for key in line.stands_for if key in kept})
    if not keys:
        return ""
    case = next((line.case for line in lines if pattern(line.case) in kept), lines[0].case)
    rows = [", ".join(map(_string, keys[at : at + _PER_LINE])) for at in range(0, len(keys), _PER_LINE)]
    route = " -> ".join(party.names[-1] for party in (*case.actors[:1], *case.targets[:1]))
    return "\n".join(
        [
            _comment(f"{sum(kept[key] for key in keys):,} alerts: {case.title}"),
            _comment(f"Such as: {route} {gist(case)}"),
            f'@id("benign-group-{lines[0].decision}")',
            'permit (principal, action == Action::"proceed", resource)',
            "when {",
            f"    resource.format == {_string(case.format)} && resource.rule == {_string(case.rule)} &&",
            "    [" + ",\n     ".join(rows) + "].contains(resource.pattern)",
            "};\n",
        ]
    )


def _string(text: str) -> str:
    return '"' + _escaped(text, also='"\\') + '"'


def _comment(text: str) -> str:
    return "// " + _escaped(text[:_COMMENT_WIDTH]) + "..." * (len(text) > _COMMENT_WIDTH)


def _escaped(text: str, also: str = "") -> str:
    """Printable ASCII only: no line break of any kind can end a comment."""
    return "".join(
        char if " " <= char <= "~" and char not in also else f"\\u{{{ord(char):x}}}" for char in text
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
