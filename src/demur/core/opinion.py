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
    ROUTINE = "routine"
    PRECEDENT = "precedent"
    GENERATIVE = "generative"
    DECISION = "decision"


class JudgeInfo(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A configured judge, as the arbiter knows it."""

    judge: str
    role: Role
    qualified: bool = False
    """It may vouch as well as object. A model earns that by measurement, for one kind of case."""
    family: str = ""
    turns: int = 1
    """How many evaluations it owes before its judgment is complete."""
    threshold: float = 0.0
    """A lower P(pass) is an objection."""


class ClaimType(StrEnum):
    ROUTINE_ACTIVITY = "routine_activity"
    HOSTILE_ACTIVITY = "hostile_activity"
    MANIPULATION_ATTEMPT = "manipulation_attempt"
    CONTROLS_REDUCED = "controls_reduced"
    SCOPE_WIDENED = "scope_widened"
    TRUST_BOUNDARY_MOVED = "trust_boundary_moved"
    REVIEW_WARRANTED = "review_warranted"
    AUTHORIZED = "authorized"
    IDENTITY_CONFIRMED = "identity_confirmed"

    @property
    def adverse(self) -> bool:
        """Whether making the claim is itself an objection."""
        return self not in (self.ROUTINE_ACTIVITY, self.AUTHORIZED, self.IDENTITY_CONFIRMED)


class Claim(Struct, frozen=True, omit_defaults=True):
    type: ClaimType
    cites: tuple[str, ...] = ()
    """Evidence ids."""


Judgment = Disposition | Claim
"""What a first turn asserts, and a second may challenge."""


class Challenge(Struct, frozen=True):
    author: str
    """The judge whose judgment is challenged."""
    judgment: Judgment
    cites: tuple[str, ...]


class Response(Struct, frozen=True):
    """Tells a withdrawn judgment from a live disagreement. Neither clears the challenge."""

    challenger: str
    judgment: Judgment
    conceded: bool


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


class Routine(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Past alerts of one pattern that people called benign."""

    name: str
    seen: int
    judged_by: tuple[str, ...]
    example: str
    """The id of one of them."""
    instead: tuple[tuple[str, str], ...] = ()
    """For a held alert, what this routine has in the fields where the two differ."""

    def __str__(self) -> str:
        times = "once" if self.seen == 1 else f"{self.seen:,} times"
        by = f" by {', '.join(self.judged_by)}" if self.judged_by else ""
        return f"{self.name}, called benign {times}{by}, such as alert {self.example}"


class Evaluation(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One judge's contribution in one turn."""

    judge: str
    turn: int | None = None
    """Set for models only."""
    view: str = ""
    """Which part or form of the case was judged, where there are several."""
    disposition: Disposition | None = None
    """Given in a judge's first turn, and never revised."""
    p_pass: float | None = None
    probabilities: dict[str, float] | None = None
    """A decision model's whole answer, for people and the lab. The arbiter reads `p_pass` alone."""
    claims: tuple[Claim, ...] = ()
    rechecked: bool = False
    """The question was put in several ways, and this is the worst answer."""
    challenges: tuple[Challenge, ...] = ()
    responses: tuple[Response, ...] = ()
    findings: tuple[Finding, ...] = ()
    failed: bool = False
    """The judge gave no usable answer; `findings` names the cause."""
    rationale: Rationale | None = None
    routine: Routine | None = None
    """The routine that accounts for the case or, if the routine judge holds it, the nearest one."""
    firm: bool = False
    """The routine judge holds the case for something that no added text could account for."""
