"""An incident closes only if all its alerts are known, and every one is permitted."""

from dataclasses import dataclass, field

from demur.core.assessment import Assessment
from demur.core.findings import Code
from demur.core.hearing import Outcome


@dataclass
class Incident:
    id: str
    sizes: set[int] = field(default_factory=set)
    """What its records say about how many alerts it has."""
    permitted: set[str] = field(default_factory=set)
    held: set[str] = field(default_factory=set)

    @property
    def expected(self) -> int | None:
        return max(self.sizes, default=None)

    @property
    def closes(self) -> bool:
        return not self.held and self.expected is not None and len(self.permitted) >= self.expected

    def add(self, assessment: Assessment) -> None:
        case = assessment.hearing.case
        if case.incident_size:
            self.sizes.add(case.incident_size)
        stands_for_itself = any(finding.code is Code.INCIDENT_WITHOUT_ALERTS for finding in case.findings)
        if not stands_for_itself or assessment.outcome is Outcome.DENY:
            (self.permitted if assessment.outcome is Outcome.PERMIT else self.held).add(case.id)
