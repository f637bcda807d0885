"""An incident closes only if all its alerts are known, and every one is permitted."""

from dataclasses import dataclass, field
from typing import Any

from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.core.findings import Code
from demur.core.output import JSON_FORMAT


@dataclass
class Incident:
    id: str
    expected: int | None = None
    """The most alerts that any of its records says it has."""
    permitted: set[str] = field(default_factory=set)
    held: set[str] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)
    """Each tool numbers its own incidents, so one's alerts must not make up another's count."""

    @property
    def closes(self) -> bool:
        if self.held or self.expected is None or len(self.tools) > 1:
            return False
        # Exports differ on the letter case of a GUID.
        return len({alert.casefold() for alert in self.permitted}) >= self.expected

    def add(self, assessment: Assessment) -> None:
        case = assessment.inputs.case
        self.tools.add(case.format.partition("-")[0].replace("graph", "defender"))
        if case.incident_size:
            self.expected = max(case.incident_size, self.expected or case.incident_size)
        stands_for_itself = any(finding.code is Code.INCIDENT_WITHOUT_ALERTS for finding in case.findings)
        if not stands_for_itself or assessment.outcome is Outcome.DENY:
            (self.permitted if assessment.outcome is Outcome.PERMIT else self.held).add(case.id)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": JSON_FORMAT,
            "incident": self.id,
            "outcome": "permit" if self.closes else "review",
            "alerts_expected": self.expected,
            "permitted": sorted(self.permitted - self.held),
            "held": sorted(self.held),
        }
