"""A case's evidence, arranged for a person."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup
from msgspec.structs import replace

from demur.core.assessment import Assessment
from demur.core.case import Evidence, Origin
from demur.core.findings import Finding
from demur.judges.pattern import masked_evidence
from demur.kinds.actions import fields
from demur.kinds.actions.fields import argument_types
from demur.kinds.changes.fields import DIFF, PATH_IN_ID, is_diff
from demur.server.pages.marking import Span, claim_spans, marked, passage_spans

_FOLDED_SIZE = 1_200
_FOLDED_LINES = 20
_GLIMPSE = 400
_PART_SIZE, _PART_VALUES = 250_000, 1_000
_HUNK = re.compile(r"@@ -(\d{1,9})[,\d]* \+(\d{1,9})")
_LINE_STYLES = {"+": "added", "-": "removed", "@": "hunk"}


class DiffLine(NamedTuple):
    style: str
    number: int | None
    html: Markup
    findings: Sequence[Finding] = ()


class ShownEvidence(NamedTuple):
    item: Evidence
    claims_approval: bool
    passages: list[str]
    cited_by: list[str]
    json_type: str = ""
    """Of a call's argument."""
    line_before: int | None = None
    """Of a piece of a diff that starts within a hunk."""
    findings: Sequence[Finding] = ()
    """Those whose place is in that piece."""

    @property
    def mattered(self) -> bool:
        return bool(self.claims_approval or self.passages or self.cited_by or self.findings)

    @property
    def long(self) -> bool:
        return len(self.item.value) > _FOLDED_SIZE or self.item.value.count("\n") > _FOLDED_LINES

    @property
    def exceeds_glimpse(self) -> bool:
        return len(self.item.value) > _GLIMPSE

    def html(self) -> Markup:
        return self._marked(self.item.value)

    def glimpse(self) -> Markup:
        """Around the first mark, so that padding cannot push it out of sight."""
        value = self.item.value
        start = max(0, min(self._spans(value), default=(0,))[0] - _GLIMPSE // 3) * (len(value) > _GLIMPSE)
        end = start + _GLIMPSE
        return self._marked("… " * bool(start) + value[start:end] + " …" * (end < len(value)))

    def diff(self) -> Iterator[DiffLine]:
        """Numbered as in the new file. A finding goes with its line, or else with the file's heading."""
        heading, *lines = self.item.value.split("\n")
        numbers, unplaced = _numbers(lines, self.line_before), defaultdict[int | None, list[Finding]](list)
        shown = [
            number if line.startswith(("+", " ")) else None
            for line, number in zip(lines, numbers, strict=True)
        ]
        for finding in self.findings:
            unplaced[finding.line if finding.line in shown else None].append(finding)
        yield DiffLine("file", None, marked(heading), unplaced.pop(None, ()))
        for line, number in zip(lines, shown, strict=True):
            style = _LINE_STYLES.get(line[:1], "kept")
            html = self._marked(line) if style == "added" else marked(line)
            yield DiffLine(style, number, html, unplaced.pop(number, ()))

    def _marked(self, text: str) -> Markup:
        return marked(text, self._spans(text))

    def _spans(self, text: str) -> list[Span]:
        spans = claim_spans(text) if self.claims_approval else []
        return spans + [span for passage in self.passages for span in passage_spans(text, passage)]


class Layout(NamedTuple):
    call: list[ShownEvidence]
    """What an approval of an action binds. It is on every part, and never folded."""
    diff: list[ShownEvidence]
    by_origin: dict[str, list[ShownEvidence]]
    parts: list[bool]
    """For each page of the evidence, whether something that mattered is on it."""

    @property
    def untyped(self) -> bool:
        """Whether the call was recorded by a version that left out types and empty arguments."""
        arguments = (each for each in self.call if fields.argument_name(each.item.id) is not None)
        return any(not each.json_type for each in arguments)


def shown_evidence(assessment: Assessment) -> list[ShownEvidence]:
    inputs = assessment.inputs
    passages: defaultdict[str, dict[str, None]] = defaultdict(dict)
    cited: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for evaluation in inputs.evaluations:
        for passage in evaluation.rationale.passages if evaluation.rationale else ():
            passages[passage.evidence][passage.text] = None
        for claim in evaluation.claims:
            for evidence_id in claim.cites:
                cited[evidence_id][evaluation.judge] = None
    claims, evidence = set(inputs.approval_claims), inputs.case.evidence
    if inputs.case.kind.is_event:  # Windows ends every line so. In a call or a diff it can matter.
        evidence = tuple(replace(item, value=item.value.replace("\r\n", "\n")) for item in evidence)
    types = argument_types(evidence) if inputs.case.kind.is_call else {}
    return [
        ShownEvidence(
            item,
            item.id in claims,
            list(passages.get(item.id, ())),
            list(cited.get(item.id, ())),
            types.get(item.id, ""),
        )
        for item in evidence
        if not (types and item.id == fields.TYPES)
    ]


def lay_out(assessment: Assessment, part: int) -> Layout:
    """`part` counts from 1. Nearly every case has only one."""
    case, call, rest = assessment.inputs.case, list[ShownEvidence](), list[ShownEvidence]()
    for each in _with_lines(shown_evidence(assessment), assessment):
        (call if fields.is_bound(case, each.item) else rest).append(each)
    call.sort(key=lambda each: fields.argument_name(each.item.id) is not None)
    parts = _parts(sorted(rest, key=lambda each: (not each.findings, each.item.origin is Origin.UNTRUSTED)))
    layout = Layout(call, [], {origin: [] for origin in Origin}, [any(e.mattered for e in p) for p in parts])
    for each in parts[min(part, len(parts)) - 1]:
        (layout.diff if is_diff(case, each.item) else layout.by_origin[each.item.origin]).append(each)
    return layout


def differences(examples: Sequence[Assessment | None]) -> list[list[ShownEvidence]]:
    """For each, the evidence that not all share. Where that is none, its untrusted text."""
    masked = [set(masked_evidence(each.inputs.case)) if each else set() for each in examples]
    shared = set.intersection(*filter(None, masked)) if any(masked) else set()
    found = []
    for example, own in zip(examples, masked, strict=True):
        names = {name for name, _, _ in own - shared}
        names = names or {name for name, _, origin in own if origin is Origin.UNTRUSTED}
        chosen = [each for each in shown_evidence(example) if each.item.id in names] if example else []
        found.append(sorted(chosen, key=lambda each: not each.mattered))
    return found


def gist(example: Assessment | None) -> list[ShownEvidence]:
    """Its untrusted text, with what mattered first, and then what says most."""
    (untrusted,) = differences([example])
    return sorted(untrusted, key=lambda each: (not each.mattered, -len(each.item.value)))


def _with_lines(shown: list[ShownEvidence], assessment: Assessment) -> list[ShownEvidence]:
    """A long diff comes in pieces, of which only the first may say where it starts."""
    pieces = defaultdict[str, list[tuple[int, int]]](list)
    reached: dict[str, int | None] = {}
    for place, each in enumerate(shown):
        if is_diff(assessment.inputs.case, each.item):
            path, lines = each.item.id.removeprefix(DIFF).rpartition("[")[0], each.item.value.split("\n")[1:]
            shown[place] = each._replace(line_before=(before := reached.get(path)))
            reached[path] = [before, *_numbers(lines, before)][-1]
            pieces[path].append((0 if before is None else before + 1, place))
    for finding in assessment.decision.findings:
        if own := pieces.get(finding.path[-PATH_IN_ID:]):
            _, place = own[max(0, bisect_right(own, (finding.line, len(shown))) - 1)]
            shown[place] = shown[place]._replace(findings=(*shown[place].findings, finding))
    return shown


def _numbers(lines: list[str], number: int | None) -> list[int | None]:
    """How far the new file has come, after each line."""
    numbers = []
    for line in lines:
        if hunk := _HUNK.match(line):
            number = int(hunk[2]) - 1
        elif number is not None and line.startswith(("+", " ")):
            number += 1
        numbers.append(number)
    return numbers


def _parts(everything: list[ShownEvidence]) -> list[list[ShownEvidence]]:
    parts: list[list[ShownEvidence]] = [[]]
    size = 0
    for each in everything:
        if size > _PART_SIZE or len(parts[-1]) == _PART_VALUES:
            parts.append([])
            size = 0
        parts[-1].append(each)
        size += len(each.item.id) + len(each.item.value)
    return parts
