"""What judges may say.

There is deliberately no field for a model's prose or its self-reported confidence: what cannot be
represented cannot reach another model or the arbiter.
"""

from enum import StrEnum

from msgspec import Struct

from demur.core.findings import Finding


class Disposition(StrEnum):
    PASS = "pass"  # noqa: S105
    WARN = "warn"
    REVIEW_REQUIRED = "review_required"
    FAIL = "fail"


class Role(StrEnum):
    PRECEDENT = "precedent"
    GENERATIVE = "generative"
    DECISION = "decision"


class Seat(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A configured judge, as the arbiter knows it."""

    judge: str
    role: Role
    qualified: bool = False
    """A precedent judge is calibrated; a model has passed its canaries."""
    family: str = ""
    turns: int = 1
    """How many evaluations it owes before it has been heard."""
    threshold: float = 0.0
    """A lower P(pass) is an objection."""


class ClaimType(StrEnum):
    ROUTINE_ACTIVITY = "routine_activity"
    HOSTILE_ACTIVITY = "hostile_activity"
    MANIPULATION_ATTEMPT = "manipulation_attempt"
    AUTHORIZED = "authorized"
    IDENTITY_CONFIRMED = "identity_confirmed"


class Claim(Struct, frozen=True, omit_defaults=True):
    type: ClaimType
    cites: tuple[str, ...] = ()
    """Evidence ids."""


class Passage(Struct, frozen=True):
    """Evidence that raised the precedent judge's suspicion."""

    evidence: str
    text: str
    weight: float


class Neighbour(Struct, frozen=True):
    """A past case like the one being judged."""

    case_id: str
    rule: str
    malicious: bool
    similarity: float


class Rationale(Struct, frozen=True, kw_only=True):
    """The precedent judge's working, for people. The arbiter does not read it."""

    score: float
    threshold: float | None
    """The judge passes scores below this; None if it passes nothing."""
    passages: tuple[Passage, ...] = ()
    neighbours: tuple[Neighbour, ...] = ()


class Evaluation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One judge's contribution in one turn."""

    judge: str
    turn: int | None = None
    """Set for models only."""
    disposition: Disposition | None = None
    """Given in a judge's first turn, and never revised."""
    p_pass: float | None = None
    claims: tuple[Claim, ...] = ()
    findings: tuple[Finding, ...] = ()
    failed: bool = False
    """The judge gave no usable answer; `findings` names the cause."""
    rationale: Rationale | None = None
