"""One thing to decide, and the evidence for it, each value labelled with its origin."""

import hashlib
import re
from datetime import datetime
from enum import IntEnum, StrEnum
from functools import lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from demur.core.findings import Code, Finding
from demur.core.kind import Kind

UNKNOWN_FORMAT = "unknown"
APPROVAL_EVIDENCE = "approval:"
"""Starts the id of the verified evidence that the gate adds for an approval."""
SCAN_EVIDENCE = "scan."
"""Starts the id of what a scanner said of a change."""
PROOF_EVIDENCE = "change.proof"
"""For each file of a change, why it needs no review."""
UNPROVED_EVIDENCE = "change.unproved"
"""For each file that is not proved harmless, why not, and what would let it pass."""
CLASS_EVIDENCE = "change.class"
_ABOUT_A_CHANGE = (SCAN_EVIDENCE, f"{PROOF_EVIDENCE}[", f"{UNPROVED_EVIDENCE}[", f"{CLASS_EVIDENCE}[")
ALLOWANCE = "action.allowance"
"""What an operator could allow, so that this call would not be held again."""
UNTRUSTED_TARGET = "action.untrusted_target"
"""An argument that decides where a call's effect lands, and whose value only untrusted text accounts for."""


class Origin(StrEnum):
    VERIFIED = "verified"
    """The gate checked it against an independent source. No input can claim this."""
    SYSTEM = "system"
    """The operator's own systems wrote it, and no outsider can choose it."""
    UNTRUSTED = "untrusted"


# For loops over evidence. Before Python 3.12, an enum's members are slow to look up.
SYSTEM, UNTRUSTED = Origin.SYSTEM, Origin.UNTRUSTED


class Severity(IntEnum):
    """One scale for every format; the numbers are OCSF's."""

    UNKNOWN = 0
    INFORMATIONAL = 1
    LOW = 2
    MEDIUM = 3
    HIGH = 4
    CRITICAL = 5


class Evidence(Struct, frozen=True, array_like=True, gc=False):
    id: str
    """The value's path in its record, such as `rule.groups[0]`. As untrusted as the value."""
    value: str
    origin: Origin = Origin.UNTRUSTED
    volatile: bool = False
    """A time, id or counter: recorded, but never shown to a judge."""

    @property
    def field(self) -> str:
        """The id without list positions."""
        return _without_positions(self.id)


@lru_cache(maxsize=4096)
def _without_positions(path: str) -> str:
    return re.sub(r"\[\d+\]", "", path)


class Party(Struct, frozen=True, array_like=True, gc=False):
    """One host or account, under every name that the record gives it."""

    names: tuple[str, ...]
    origin: Origin = Origin.UNTRUSTED

    @staticmethod
    def named_by(evidence: list[Evidence]) -> "tuple[Party, ...]":
        """The party, if any. Where system evidence names it, untrusted names are left out."""
        if names := tuple([item.value for item in evidence if item.origin is SYSTEM]):
            return (Party(names, SYSTEM),)
        return (Party(tuple([item.value for item in evidence])),) if evidence else ()


class Case(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`format`, `sensor`, `rule`, `time` and `severity` come from system evidence or are left unset.

    The one exception is a time that comes with `UNCERTAIN_TIME`, which is for people only.
    """

    id: str
    evidence: tuple[Evidence, ...]
    kind: Kind = Kind.ALERT
    action: str = "close"
    """What happens if the gate permits."""
    format: str = UNKNOWN_FORMAT
    sensor: str = ""
    rule: str = ""
    time: datetime | None = None
    severity: Severity = Severity.UNKNOWN
    title: str = ""
    """For people only; may hold untrusted text."""
    actors: tuple[Party, ...] = ()
    targets: tuple[Party, ...] = ()
    incident: str = ""
    """The id of the incident that this alert belongs to."""
    incident_size: int = 0
    """How many alerts that incident has; 0 if the record does not say."""
    binding: str = ""
    """For a tool call, the digest of the call alone, so that its approval outlasts the talk around it.

    For a git range, that of the patch and its messages, so that its approval outlasts a rebase.
    """
    findings: tuple[Finding, ...] = ()
    """Raised while reading."""
    start: datetime | None = None
    """Set if the alert sums up events that began before `time`; likewise `end`, if they went on after it."""
    end: datetime | None = None
    declared: bool = False
    """The id, rule, time and the like were given beside the evidence, so the digest must bind them too."""

    @property
    def source(self) -> str:
        return f"{self.format}@{self.sensor}" if self.sensor else self.format

    def system_values(self, field: str) -> list[str]:
        return [item.value for item in self.evidence if item.origin is Origin.SYSTEM and item.field == field]

    @property
    def certain_time(self) -> datetime | None:
        """The event time, unless there is doubt about it, or about when the events began or ended."""
        doubted = self.findings and any(each.code is Code.UNCERTAIN_TIME for each in self.findings)
        return None if doubted else self.time

    @property
    def digest(self) -> str:
        """Names this exact case, whatever the order of its evidence. Approvals bind to it."""
        if self.binding:
            return self.binding
        read = (item for item in self.evidence if item.origin is not Origin.VERIFIED)
        # Scans and proofs describe the change; making others does not alter it.
        if self.kind is Kind.CHANGE and not self.declared:
            read = (item for item in read if not item.id.startswith(_ABOUT_A_CHANGE))
        evidence = sorted((item.id, item.value, item.origin) for item in read)
        content: tuple[object, ...] = (self.kind, self.action, self.format, evidence)
        if self.declared:
            content += (self.id, self.sensor, self.rule, self.severity, self.title)
            content += (self.start, self.time, self.end, self.actors, self.targets)
        return "sha256:" + hashlib.sha256(msgspec.json.encode(content)).hexdigest()


def as_read(case: Case) -> Case:
    """Without the evidence that the gate added."""
    return replace(case, evidence=tuple(each for each in case.evidence if each.origin is not Origin.VERIFIED))


class Precedent(Struct, frozen=True):
    """A past case and the verdict that people gave it."""

    case: Case
    malicious: bool
    judged_by: str = ""
    """The reviewer, or else the file that holds the verdict."""
    count: int = 1
    """How many alerts the verdict covered, if the case is a sample of them."""
    peak: tuple[int, ...] = ()
    """For such a sample, the most of them on one party in each of the routine judge's windows."""
    hours: int = 1
    """In how many different hours they came."""
    span: tuple[datetime, datetime] | None = None
    """When this very pattern was first and last seen."""
