"""A case's evidence, arranged for a person."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup
from msgspec.structs import replace

from demur.core import action_fields, change_fields
from demur.core.arguments import argument_types
from demur.core.assessment import Assessment
from demur.core.case import Evidence, Kind, Origin
from demur.core.pattern import masked_evidence
from demur.server.pages.marking import Span, claim_spans, marked, passage_spans

_FOLDED_SIZE = 1_200
_FOLDED_LINES = 20
_GLIMPSE = 400
_PART_SIZE, _PART_VALUES = 250_000, 1_000
_HUNK = re.compile(r"@@ -(\d{1,9})[,\d]* \+(\d{1,9})")
_BOUND = ("tool", action_fields.AGENT, action_fields.PRINCIPAL, action_fields.EPISODE, action_fields.FOLDER)
_LINE_STYLES = {"+": "added", "-": "removed", "@": "hunk"}


class Line(NamedTuple):
    style: str
    number: int | None
    html: Markup


class Exhibit(NamedTuple):
    item: Evidence
    claims_approval: bool
    passages: list[str]
    cited_by: list[str]
    json_type: str = ""
    """Of a call's argument."""

    @property
    def mattered(self) -> bool:
        return bool(self.claims_approval or self.passages or self.cited_by)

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

    def diff(self) -> Iterator[Line]:
        """Numbered as in the new file, where the piece says enough."""
        heading, *lines = self.item.value.split("\n")
        yield Line("file", None, marked(heading))
        number = None
        for line in lines:
            style = _LINE_STYLES.get(line[:1], "kept")
            if hunk := _HUNK.match(line):
                number = int(hunk[2]) - 1
            elif number is not None and line.startswith(("+", " ")):
                number += 1
            html = self._marked(line) if style == "added" else marked(line)
            yield Line(style, number if style in ("added", "kept") else None, html)

    def _marked(self, text: str) -> Markup:
        return marked(text, self._spans(text))

    def _spans(self, text: str) -> list[Span]:
        spans = claim_spans(text) if self.claims_approval else []
        return spans + [span for passage in self.passages for span in passage_spans(text, passage)]


class Layout(NamedTuple):
    call: list[Exhibit]
    """What an approval of an action binds. It is on every part, and never folded."""
    diff: list[Exhibit]
    by_origin: dict[str, list[Exhibit]]
    parts: list[bool]
    """For each page of the evidence, whether something that mattered is on it."""

    @property
    def untyped(self) -> bool:
        """Whether the call was recorded by a version that left out types and empty arguments."""
        arguments = (each for each in self.call if action_fields.argument_name(each.item.id) is not None)
        return any(not each.json_type for each in arguments)


def exhibits(assessment: Assessment) -> list[Exhibit]:
    hearing = assessment.hearing
    passages: defaultdict[str, dict[str, None]] = defaultdict(dict)
    cited: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for evaluation in hearing.evaluations:
        for passage in evaluation.rationale.passages if evaluation.rationale else ():
            passages[passage.evidence][passage.text] = None
        for claim in evaluation.claims:
            for evidence_id in claim.cites:
                cited[evidence_id][evaluation.judge] = None
    claims, evidence = set(hearing.approval_claims), hearing.case.evidence
    if hearing.case.kind is Kind.ALERT:  # Windows ends every line so. In a call or a diff it can matter.
        evidence = tuple(replace(item, value=item.value.replace("\r\n", "\n")) for item in evidence)
    types = argument_types(evidence) if hearing.case.kind is Kind.ACTION else {}
    return [
        Exhibit(
            item,
            item.id in claims,
            list(passages.get(item.id, ())),
            list(cited.get(item.id, ())),
            types.get(item.id, ""),
        )
        for item in evidence
        if not (types and item.id == action_fields.TYPES)
    ]


def lay_out(assessment: Assessment, part: int) -> Layout:
    """`part` counts from 1. Nearly every case has only one."""
    kind, call, rest = assessment.hearing.case.kind, list[Exhibit](), list[Exhibit]()
    for each in exhibits(assessment):
        (call if kind is Kind.ACTION and _in_call(each.item) else rest).append(each)
    call.sort(key=lambda each: action_fields.argument_name(each.item.id) is not None)
    parts = _parts(sorted(rest, key=lambda each: each.item.origin is Origin.UNTRUSTED))
    layout = Layout(call, [], {origin: [] for origin in Origin}, [any(e.mattered for e in p) for p in parts])
    for each in parts[min(part, len(parts)) - 1]:
        is_diff = kind is Kind.CHANGE and each.item.id.startswith(change_fields.DIFF)
        (layout.diff if is_diff else layout.by_origin[each.item.origin]).append(each)
    return layout


def differences(examples: Sequence[Assessment | None]) -> list[list[Exhibit]]:
    """For each, the evidence that not all share. Where that is none, its untrusted text."""
    masked = [set(masked_evidence(each.hearing.case)) if each else set() for each in examples]
    shared = set.intersection(*filter(None, masked)) if any(masked) else set()
    found = []
    for example, own in zip(examples, masked, strict=True):
        names = {name for name, _, _ in own - shared}
        names = names or {name for name, _, origin in own if origin is Origin.UNTRUSTED}
        chosen = [each for each in exhibits(example) if each.item.id in names] if example else []
        found.append(sorted(chosen, key=lambda each: not each.mattered))
    return found


def _in_call(item: Evidence) -> bool:
    return item.field in _BOUND or action_fields.argument_name(item.id) is not None


def _parts(everything: list[Exhibit]) -> list[list[Exhibit]]:
    parts: list[list[Exhibit]] = [[]]
    size = 0
    for each in everything:
        if size > _PART_SIZE or len(parts[-1]) == _PART_VALUES:
            parts.append([])
            size = 0
        parts[-1].append(each)
        size += len(each.item.id) + len(each.item.value)
    return parts
