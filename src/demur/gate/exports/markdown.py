"""A summary for a pull request. Whatever the gate did not write itself stands in a code span."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count, groupby

from demur.core.assessment import Assessment
from demur.core.decision import Outcome, Status
from demur.files.text import one_line
from demur.kinds.changes import held

MAX_BYTES = 60_000
"""GitHub refuses a comment of more than 65,536 characters."""

_IN_WORDS = {Outcome.DENY: "denied", Outcome.REVIEW: "held for review", Outcome.PERMIT: "permitted"}
_ROOM_FOR_CASES = MAX_BYTES - 4_000
_ROOM_FOR_ONE = 20_000
_MOST_ALIKE = 10
_MOST_SPOTS = 25


class MarkdownReport:
    def __init__(self) -> None:
        self._outcomes: Counter[Outcome] = Counter()
        self._sizes: Counter[Outcome] = Counter()
        self._sections: dict[Outcome, list[str]] = {outcome: [] for outcome in _IN_WORDS}

    def add(self, assessments: Iterable[Assessment]) -> None:
        for assessment in assessments:
            outcome = assessment.outcome
            self._outcomes[outcome] += 1
            if self._sizes[outcome] < _ROOM_FOR_CASES:
                self._sections[outcome].append(section := _section(assessment))
                self._sizes[outcome] += len(section)

    def render(self, failure: str = "") -> str:
        """`failure` says why the run is incomplete, if it is."""
        total = self._outcomes.total()
        counts = [
            f"{number:,} {words}" if total > 1 else words
            for outcome, words in _IN_WORDS.items()
            if (number := self._outcomes[outcome])
        ]
        parts = [f"## demur: {'incomplete' if failure else ', '.join(counts) or 'nothing was assessed'}"]
        if failure:
            parts.append(f"**Not everything was assessed. Treat the rest as held.** Cause: {_code(failure)}")
        shown = _fitting((each for sections in self._sections.values() for each in sections), _ROOM_FOR_CASES)
        parts += shown
        if hidden := total - len(shown):
            parts.append(f"{hidden:,} more cases do not fit here; `--json` lists every one.")
        return "\n\n".join(parts) + "\n"


def _section(assessment: Assessment) -> str:
    case, words = assessment.inputs.case, _IN_WORDS[assessment.outcome].capitalize()
    reasons = list(_reasons(assessment))
    lines = _fitting(reasons, _ROOM_FOR_ONE)
    if len(lines) < len(reasons):
        lines.append("- More findings do not fit here")
    heading = f"### {words}: {_code(case.title or case.rule or case.id, 120)}"
    footer = f"{case.kind.capitalize()} {_code(case.id, 80)}, assessment {_code(assessment.id)}"
    return "\n\n".join(filter(None, [heading, "\n".join(lines), footer]))


def _reasons(assessment: Assessment) -> Iterator[str]:
    decision = assessment.decision
    if approval := decision.approval:
        yield f"- Approved by {_code(approval.approver or approval.source)}: {_code(approval.id)}"
    elif decision.status in (Status.FORBIDDEN, Status.PERMITTED_BY_RULE):
        yield f"- By policy: {_code(', '.join(decision.rules))}"
    elif decision.status is Status.CLEARED:
        yield "- Cleared by the judges"
    yield from _where_to_look(assessment)
    for code, group in groupby(held.other_findings(assessment), lambda finding: finding.code):
        yield f"- {code.summary} (`{code}`)"
        alike = [finding for finding in group if finding.detail]
        yield from (f"  - {_code(finding.detail)}" for finding in alike[:_MOST_ALIKE])
        if len(alike) > _MOST_ALIKE:
            yield f"  - and {len(alike) - _MOST_ALIKE:,} more"


def _where_to_look(assessment: Assessment) -> Iterator[str]:
    spots = held.riskiest_first(assessment)
    for spot in spots[:_MOST_SPOTS]:
        code, detail = spot.finding.code, spot.detail and f": {_code(spot.detail)}"
        yield f"- {_code(spot.place, 200)} {code.summary} (`{code}`){detail}"
        if spot.added:
            yield f"  - {_code(f'+ {spot.added}', 160)}"
    if len(spots) > _MOST_SPOTS:
        yield f"- and {len(spots) - _MOST_SPOTS:,} more"
    if held.nothing_found(assessment):
        yield f"- {held.NOTHING_FOUND}"
        yield from (f"  - {_code(sentence)}" for sentence in held.unproved(assessment, _MOST_ALIKE))
        yield f"- {held.ways_to_pass(assessment)}"


def _fitting(parts: Iterable[str], room: int) -> list[str]:
    """Whole parts only: a cut could leave a code span open."""
    kept = []
    for part in parts:
        if (room := room - len(part.encode()) - 2) < 0:
            break
        kept.append(part)
    return kept


def _code(text: str, width: int = 500) -> str:
    """GitHub makes no link, mention or HTML of what is in a code span."""
    text = one_line(text, width)
    # The shortest delimiter that the text lacks: renderers give up on very long ones.
    taken = {len(run) for run in re.findall("`+", text)}
    ticks = "`" * next(length for length in count(1) if length not in taken)
    return f"{ticks} {text} {ticks}" if taken or not text else f"`{text}`"
