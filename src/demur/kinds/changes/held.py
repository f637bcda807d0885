"""What a reviewer is told of a held change: where to look first, or that nothing was found."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import Status
from demur.core.findings import Code, Effect, Finding
from demur.core.output import risk
from demur.kinds.changes import fields

NOTHING_FOUND = "No risk was found, but nothing proves the change harmless"

_IN_BULK = (" is moved or copied from ", " is a binary file")
_HUNK = re.compile(r"@@ -\S+ \+(\d{1,9})")
# Their line is not one that the change adds.
_NOT_QUOTED = frozenset({Code.CHECK_REMOVED, Code.OPAQUE_CHANGE, Code.SECURITY_CONTACT_CHANGED})


class Spot(NamedTuple):
    finding: Finding
    added: str
    """The line itself. Empty in a file with a secret, since reports are posted and logged."""

    @property
    def place(self) -> str:
        return f"{self.finding.path}:{self.finding.line}"

    @property
    def detail(self) -> str:
        return self.finding.detail.removesuffix(f" in {self.finding.path}")

    @property
    def sentence(self) -> str:
        return str(Finding(self.finding.code, self.detail))


def riskiest_first(assessment: Assessment) -> list[Spot]:
    """The located findings, hunk by hunk. Hunks go by their gravest finding, then by their next."""
    located = _folded([finding for finding in assessment.decision.findings if finding.path])
    if not located:
        return []
    files = _files(assessment.inputs.case, {finding.path[-fields.PATH_IN_ID :] for finding in located})
    secret = {finding.path for finding in located if finding.code is Code.SECRET_ADDED}
    hunks: dict[tuple[str, int], list[Spot]] = {}
    for finding in sorted(located, key=lambda each: (-risk(each.code), each.path, each.line)):
        starts, added = files[finding.path[-fields.PATH_IN_ID :]]
        quoted = finding.path not in secret and finding.code not in _NOT_QUOTED
        spot = Spot(finding, _quotable(added.get(finding.line, "")) if quoted else "")
        hunks.setdefault((finding.path, bisect_right(starts, finding.line)), []).append(spot)
    ranked = sorted(
        hunks.values(), key=lambda spots: [risk(each.finding.code) for each in spots], reverse=True
    )
    return [spot for spots in ranked for spot in spots]


def other_findings(assessment: Assessment) -> list[Finding]:
    """Those with no place, notes last, without the one that `ways_to_pass` puts better."""
    replaced = Code.NO_QUORUM if nothing_found(assessment) else None
    others = [each for each in assessment.decision.findings if not each.path and each.code is not replaced]
    return sorted(others, key=lambda finding: finding.code.effect is Effect.NOTE)


def nothing_found(assessment: Assessment) -> bool:
    """Only of a change that demur read, and so searched, itself."""
    case = assessment.inputs.case
    return assessment.decision.status is Status.UNDECIDED and bool(fields.values(case, fields.PATH))


def ways_to_pass(assessment: Assessment) -> str:
    models = ", a qualified pair of models" * (Code.NO_QUORUM in assessment.findings)
    return f"It would pass with an approval (demur approve){models} or a policy rule that covers it"


def unproved(assessment: Assessment, most: int) -> Iterator[str]:
    """For each file, what would let it pass. These quote paths, so they are untrusted."""
    sentences = fields.values(assessment.inputs.case, fields.UNPROVED)
    yield from sentences[:most]
    if len(sentences) > most:
        yield f"and {len(sentences) - most:,} more"


def _folded(findings: list[Finding]) -> list[Finding]:
    """A moved folder, or a set of images, is one thing to look at, however many files it holds."""
    for wording in _IN_BULK:
        alike = [each for each in findings if each.code is Code.OPAQUE_CHANGE and wording in each.detail]
        if len(alike) > 1:
            first, folded = alike[0], set(alike)
            whole = replace(first, detail=f"{first.detail}; likewise at least {len(alike) - 1:,} more")
            findings = [whole, *(each for each in findings if each not in folded)]
    return findings


def _files(case: Case, endings: set[str]) -> dict[str, tuple[list[int], dict[int, str]]]:
    """For each file, where its hunks start and the lines that it adds, put together again from the evidence."""
    files: dict[str, tuple[list[int], dict[int, str]]] = {ending: ([], {}) for ending in endings}
    number = 0
    for item in case.evidence:
        ending = item.id.removeprefix(fields.DIFF).rpartition("[")[0]
        if fields.is_diff(case, item) and ending in files:
            starts, added = files[ending]
            for line in item.value.split("\n")[1:]:
                if hunk := _HUNK.match(line):
                    starts.append(number := int(hunk[1]))
                elif line.startswith(("+", " ")):
                    if line[0] == "+" and starts:
                        added[number] = line[1:]
                    number += 1
    return files


def _quotable(line: str) -> str:
    """Nothing, if it might hold a secret that was too doubtful for a finding."""
    from demur.judges.models.secret_shapes import secret_spans

    line = line.strip()[:400]
    return "" if not line or any(secret_spans(line)) else line
