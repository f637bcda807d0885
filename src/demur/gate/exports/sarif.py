"""Held cases as a SARIF 2.1.0 log, within the limits of GitHub code scanning."""

import gzip
import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from demur import __version__
from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import Outcome
from demur.core.findings import Code
from demur.files.text import one_line
from demur.kinds.changes import held
from demur.kinds.changes.fields import CHANGED_AT, FORMATS, values

MAX_RESULTS = 25_000
MAX_GZIPPED = 10_000_000

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_FORBIDDEN = "POLICY_FORBIDS"
_SUMMARIES = {code.value: code.summary for code in Code} | {
    _FORBIDDEN: "Policy forbids this case",
    Code.NO_QUORUM.value: "Nothing objected, but nothing vouched for it",
}
_HELP = (
    "demur did not permit this case, so a person must decide it. "
    "`demur explain`, given the result's assessment id, shows the evidence and every reason."
)
# In a message, brackets make a link and braces a placeholder.
_AS_TEXT = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


class _Entry(NamedTuple):
    rule: str
    text: str
    uri: str
    line: int
    subject: str
    """What stays the same when lines shift or the case is assessed again."""


class SarifReport:
    def __init__(self, source: Path) -> None:
        """`source` stands as the location of a case that has none of its own."""
        source = source.relative_to(Path.cwd()) if source.is_relative_to(Path.cwd()) else source
        self._source = source.as_uri() if source.is_absolute() else quote(bytes(source))
        self._total = 0
        self._seen: Counter[str] = Counter()
        # What to keep when not all fit: denials, then one result for each held case, then the rest.
        self._by_priority: tuple[list[dict[str, Any]], ...] = ([], [], [])

    def add(self, assessments: Iterable[Assessment]) -> None:
        for assessment in assessments:
            if assessment.outcome is Outcome.PERMIT:
                continue
            for number, entry in enumerate(self._entries(assessment)):
                self._total += 1
                kept = self._by_priority[2 if number else assessment.outcome is Outcome.REVIEW]
                if len(kept) < MAX_RESULTS:
                    kept.append(self._result(entry, assessment))

    def render(self, failure: str = "") -> str:
        """`failure` says why the run is incomplete, if it is."""
        results = [result for kept in self._by_priority for result in kept][:MAX_RESULTS]
        while True:
            text = json.dumps(_log(results, self._total - len(results), failure)) + "\n"
            if len(text) < MAX_GZIPPED or len(gzip.compress(text.encode(), 1)) < MAX_GZIPPED:
                return text
            results = results[: len(results) * 3 // 4]

    def _entries(self, assessment: Assessment) -> Iterator[_Entry]:
        """One for each reason that has a location, riskiest first, and one for all the others."""
        case, decision = assessment.inputs.case, assessment.decision
        reasons = [(finding.code.value, str(finding)) for finding in held.other_findings(assessment)]
        if held.nothing_found(assessment):
            rule = Code.NO_QUORUM.value if Code.NO_QUORUM in assessment.findings else reasons[0][0]
            files = (sentence.removesuffix(".") for sentence in held.unproved(assessment, 3))
            reasons[:0] = [
                (rule, text) for text in (held.NOTHING_FOUND, held.ways_to_pass(assessment), *files)
            ]
        for finding, _ in held.riskiest_first(assessment):
            uri = _uri(finding.path)
            yield _Entry(finding.code.value, str(finding), uri, finding.line, f"{uri} {finding.detail}")
        if assessment.outcome is Outcome.DENY:
            reasons.insert(0, (_FORBIDDEN, f"Policy forbids it: {', '.join(decision.rules)}"))
        if reasons:
            uri, line = _first_change(case) or (self._source, 1)
            name = one_line(case.title or case.rule, 120)
            text = f"{case.kind.capitalize()} {one_line(case.id, 80)}{f' ({name})' * bool(name)}. "
            text += ". ".join(reason for _, reason in reasons)
            yield _Entry(reasons[0][0], text, uri, line, uri if case.format in FORMATS else case.digest)

    def _result(self, entry: _Entry, assessment: Assessment) -> dict[str, Any]:
        fingerprint = hashlib.sha256(json.dumps([entry.rule, entry.subject]).encode()).hexdigest()[:32]
        self._seen[fingerprint] += 1
        place = {"artifactLocation": {"uri": entry.uri}, "region": {"startLine": max(entry.line, 1)}}
        return {
            "ruleId": entry.rule,
            "level": "error" if assessment.outcome is Outcome.DENY else "warning",
            "message": _message(entry.text),
            "locations": [{"physicalLocation": place}],
            "partialFingerprints": {"primaryLocationLineHash": f"{fingerprint}:{self._seen[fingerprint]}"},
            "properties": {"assessmentId": assessment.id, "outcome": assessment.outcome.value},
        }


def _log(results: list[dict[str, Any]], left_out: int, failure: str) -> dict[str, Any]:
    notices = [("error", failure), ("warning", f"{left_out:,} more results did not fit" * bool(left_out))]
    invocation = {
        "executionSuccessful": not failure,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in notices if text
        ],
    }
    rules = [_rule(name) for name in sorted({result["ruleId"] for result in results})]
    tool = {"driver": {"name": "demur", "version": __version__, "rules": rules}}
    run = {"tool": tool, "invocations": [invocation], "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(name: str) -> dict[str, Any]:
    summary = _SUMMARIES[name]
    return {
        "id": name,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": f"{summary}. The case was not permitted."},
        "help": {"text": _HELP},
    }


def _first_change(case: Case) -> tuple[str, int] | None:
    for place in values(case, CHANGED_AT):
        line, _, path = place.partition(":")
        return _uri(path), int(line)
    return None


def _uri(path: str) -> str:
    return quote(path.lstrip("/"), errors="backslashreplace")


def _message(text: str) -> dict[str, str]:
    return {"text": one_line(text, 1000).translate(_AS_TEXT)}
