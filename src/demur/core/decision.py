"""Everything the arbiter is given, and what it gives back. The ledger records both."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from demur.core.approval import Approval
from demur.core.case import Case
from demur.core.findings import Finding
from demur.core.opinion import Evaluation, JudgeInfo


class PolicyResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What policy says about a case, as the names of the rules that matched."""

    forbidden_by: tuple[str, ...] = ()
    permitted_by: tuple[str, ...] = ()
    automated_by: tuple[str, ...] = ()
    """Rules that let a quorum of judges permit."""
    withheld_by: tuple[str, ...] = ()
    """Rules that leave the case to a person, whatever would have permitted it."""
    manual_by: tuple[str, ...] = ()
    """Rules that keep the judges from permitting."""
    errors: tuple[str, ...] = ()


class LedgerFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the gate knew beyond the case itself, and told policy."""

    approvers: int = 0
    """How many different people's approvals cover the case."""
    approved_exactly: bool = False
    """One of them is of this very case, so a person has decided it."""
    minutes_since_hold: dict[str, int] = {}
    """By least severity, the time to the nearest held alert on the same host or account."""


class Usage(Struct, frozen=True):
    """What asking the models about one case took. A cached reply costs nothing."""

    calls: int = 0
    cached_replies: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None if a model's price is unknown."""
    seconds: float = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(astuple(self), astuple(other), strict=True)
        sums: list[Any] = [None if None in pair else sum(pair) for pair in pairs]
        return Usage(*sums)


class Place(Struct, frozen=True):
    """A line of a change, and the id of the evidence that shows it."""

    evidence: str
    path: str
    line: int


class DecisionInputs(Struct, frozen=True, kw_only=True, omit_defaults=True):
    case: Case
    now: datetime
    # Stored names are hashed, so they stay as they were first written.
    policy_result: PolicyResult = field(name="ruling")
    ledger_facts: LedgerFacts | None = field(default=None, name="circumstances")
    shadow: bool = False
    """Decide as usual, but permit nothing."""
    approvals: tuple[Approval, ...] = ()
    """Authentic approvals that bear on the case. They need not cover it."""
    spent: tuple[str, ...] = ()
    """Ids of single-use approvals that another case has used."""
    approval_claims: tuple[str, ...] = ()
    """Ids of untrusted evidence whose text claims approval."""
    claiming_comments: tuple[Place, ...] = ()
    """Where those claims stand, if in a change's comments."""
    findings: tuple[Finding, ...] = ()
    """Raised by the gate while it gathered the rest."""
    panel: tuple[JudgeInfo, ...] = ()
    evaluations: tuple[Evaluation, ...] = ()
    usage: Usage | None = None
    """Recorded beside the inputs; the arbiter does not read it."""
    firings: tuple[int, ...] = ()
    """How often the alert's rule had fired for its busiest party, in a minute and in an hour."""


class Outcome(StrEnum):
    PERMIT = "permit"
    REVIEW = "review"
    DENY = "deny"


class Status(StrEnum):
    """Which of the arbiter's steps decided."""

    FORBIDDEN = "forbidden"
    APPROVED = "approved"
    PERMITTED_BY_RULE = "permitted_by_rule"
    FAILED = "failed"
    CONTESTED = "contested"
    OBJECTED = "objected"
    CLEARED = "cleared"
    UNDECIDED = "undecided"
    WITHHELD = "withheld"
    SHADOWED = "shadowed"


class Decision(Struct, frozen=True, kw_only=True, omit_defaults=True):
    outcome: Outcome
    status: Status
    findings: tuple[Finding, ...] = ()
    rules: tuple[str, ...] = ()
    """The policy rules that decided."""
    approval: Approval | None = None
