"""Each assessment as a CSV row in which no spreadsheet will find a formula."""

import re

from demur.core.assessment import Assessment
from demur.core.case import Party

COLUMNS = (
    *("assessment_id", "case_id", "incident", "outcome", "status", "time", "format", "rule", "severity"),
    *("title", "actors", "targets", "findings", "reasons"),
)

_LONGEST_CELL = 32_000  # Excel spills a longer one into new rows.
# Where the list separator is a semicolon, a spreadsheet also starts a cell after each one, quoted or not.
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def row(assessment: Assessment) -> list[str]:
    case = assessment.inputs.case
    cells = (
        *(assessment.id, case.id, case.incident, assessment.outcome, assessment.decision.status),
        *(case.time.isoformat() if case.time else "", case.format, case.rule, case.severity.name.lower()),
        *(case.title, _names(case.actors), _names(case.targets)),
        *(" ".join(assessment.findings), " | ".join(assessment.reasons)),
    )
    return [*map(as_text, cells)]


def as_text(cell: str) -> str:
    return _FORMULA_START.sub(r"\1'", _CONTROLS.sub(" ", cell[:_LONGEST_CELL]))[:_LONGEST_CELL]


def _names(parties: tuple[Party, ...]) -> str:
    return " | ".join(" ".join(party.names) for party in parties)
