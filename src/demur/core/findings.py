"""Coded reasons, each declaring how far it reaches."""

from enum import IntEnum, StrEnum, auto
from typing import Self

from msgspec import Struct


class Effect(IntEnum):
    NOTE = auto()
    """Recorded and shown; changes nothing."""
    BLOCK = auto()
    """No quorum of judges may permit. An approval or an operator's rule still may."""
    GUARD = auto()
    """Only a verified approval may permit: no judge, and no rule."""
    VETO = auto()
    """A person has said no, so nothing may permit."""
    HALT = auto()
    """The case or the policy cannot be relied on, so nothing may permit."""


class Code(StrEnum):
    effect: Effect
    summary: str

    def __new__(cls, value: str, effect: Effect = Effect.NOTE, summary: str = "") -> Self:
        code = str.__new__(cls, value)
        code._value_, code.effect, code.summary = value, effect, summary
        return code

    # Reading
    AMBIGUOUS_RECORD = "AMBIGUOUS_RECORD", Effect.HALT, "The record can be read in more than one way"
    UNKNOWN_FORMAT = "UNKNOWN_FORMAT", Effect.NOTE, "No trust map fits, so every field is untrusted"
    UNREADABLE_SEVERITY = (
        "UNREADABLE_SEVERITY",
        Effect.BLOCK,
        "The severity is not one that the format defines",
    )
    INCIDENT_WITHOUT_ALERTS = (
        "INCIDENT_WITHOUT_ALERTS",
        Effect.HALT,
        "An incident closes only through its alerts",
    )
    UNCERTAIN_TIME = "UNCERTAIN_TIME", Effect.NOTE, "The event time cannot be matched to a window"

    # The operator's lists
    CRITICAL_ASSET = "CRITICAL_ASSET", Effect.BLOCK, "The alert involves a critical asset"
    KNOWN_INDICATOR = "KNOWN_INDICATOR", Effect.BLOCK, "The alert matches an indicator"

    # Changes
    NEW_SCANNER_RESULT = "NEW_SCANNER_RESULT", Effect.BLOCK, "A scanner reports something new"
    SCAN_FAILED = "SCAN_FAILED", Effect.BLOCK, "A scanner did not finish"
    SCANNER_SUPPRESSED = "SCANNER_SUPPRESSED", Effect.BLOCK, "The change tells a scanner to look away"
    OPAQUE_CHANGE = "OPAQUE_CHANGE", Effect.BLOCK, "Part of the change cannot be judged from its diff"
    SECRET_ADDED = "SECRET_ADDED", Effect.BLOCK, "The change adds a secret"
    HIDDEN_CHARACTERS = "HIDDEN_CHARACTERS", Effect.BLOCK, "The change adds a hidden or disguised character"
    RUNS_DOWNLOAD = "RUNS_DOWNLOAD", Effect.BLOCK, "Code from the network is run unchecked"
    LOOKALIKE_DEPENDENCY = "LOOKALIKE_DEPENDENCY", Effect.BLOCK, "A package is named like a well-known one"
    NEW_DEPENDENCY = "NEW_DEPENDENCY", Effect.BLOCK, "The change adds a dependency"
    TLS_WEAKENED = "TLS_WEAKENED", Effect.BLOCK, "A connection is less protected"
    CHECK_DISABLED = "CHECK_DISABLED", Effect.BLOCK, "A security check is switched off"
    CHECK_REMOVED = "CHECK_REMOVED", Effect.BLOCK, "A security check is removed"
    ACCESS_WIDENED = "ACCESS_WIDENED", Effect.BLOCK, "The change widens access"
    RISKY_WORKFLOW = "RISKY_WORKFLOW", Effect.BLOCK, "A workflow is more exposed"
    DYNAMIC_CODE = "DYNAMIC_CODE", Effect.BLOCK, "Data is run as code"
    PROCESS_CALL = "PROCESS_CALL", Effect.BLOCK, "The change starts a process"
    NETWORK_CALL = "NETWORK_CALL", Effect.BLOCK, "The change reaches the network"
    ACTIVE_CONTENT = "ACTIVE_CONTENT", Effect.BLOCK, "A document holds active content"
    SECURITY_CONTACT_CHANGED = "SECURITY_CONTACT_CHANGED", Effect.BLOCK, "The security contact changes"

    # Actions
    UNDECLARED_TOOL = "UNDECLARED_TOOL", Effect.GUARD, "The manifest does not declare this tool"
    UNPARSEABLE_COMMAND = "UNPARSEABLE_COMMAND", Effect.GUARD, "What the command would do cannot be told"
    DESTRUCTIVE_ACTION = "DESTRUCTIVE_ACTION", Effect.GUARD, "A destructive action needs a person's approval"
    NOT_UNDERSTOOD = "NOT_UNDERSTOOD", Effect.NOTE, "Not understood"
    OUT_OF_BOUNDS = "OUT_OF_BOUNDS", Effect.NOTE, "Out of bounds"
    TOOL_NOT_GRANTED = "TOOL_NOT_GRANTED", Effect.HALT, "The agent has not been granted this tool"

    # An agent's limits over time. Agents see these summaries, so they hold no numbers.
    RATE_LIMITED = "RATE_LIMITED", Effect.HALT, "The agent is calling too often, and must wait"
    NEW_EDGE = "NEW_EDGE", Effect.GUARD, "The agent has not delegated to this recipient before"
    FAN_OUT = "FAN_OUT", Effect.GUARD, "The agent is delegating more widely than usual"
    BURST = "BURST", Effect.GUARD, "The agent is much busier than usual"
    UNUSUAL_TOOL = "UNUSUAL_TOOL", Effect.GUARD, "The agent has not used this tool before"
    RISK_BUDGET_SPENT = "RISK_BUDGET_SPENT", Effect.GUARD, "This call would overspend the risk budget"
    SUM_CAP_REACHED = "SUM_CAP_REACHED", Effect.GUARD, "This call would take a total past its cap"
    UNREADABLE_AMOUNT = "UNREADABLE_AMOUNT", Effect.GUARD, "A capped amount is missing, negative or unclear"

    # Delegation
    DELEGATION_FORGED = "DELEGATION_FORGED", Effect.HALT, "The gate did not sign this delegation"
    DELEGATION_REPLAYED = "DELEGATION_REPLAYED", Effect.HALT, "The message has already been received"
    DELEGATION_EXPIRED = "DELEGATION_EXPIRED", Effect.HALT, "The delegation has expired"
    DELEGATION_WIDENED = "DELEGATION_WIDENED", Effect.HALT, "This goes beyond the authority passed down"
    DELEGATION_REDIRECTED = "DELEGATION_REDIRECTED", Effect.HALT, "The delegation is for another agent"
    DELEGATION_REVOKED = "DELEGATION_REVOKED", Effect.HALT, "A message in the chain was revoked"
    DELEGATION_NOT_ALLOWED = "DELEGATION_NOT_ALLOWED", Effect.HALT, "The manifest has no such delegation"
    DELEGATION_TOO_DEEP = "DELEGATION_TOO_DEEP", Effect.HALT, "The chain of messages is too long"
    DELEGATION_MISSING = "DELEGATION_MISSING", Effect.HALT, "This agent may not act on its own"
    PROFILE_BOUNDARY = "PROFILE_BOUNDARY", Effect.GUARD, "This crosses safety profiles, so needs approval"

    # Authority and policy
    UNVERIFIED_AUTHORIZATION = (
        "UNVERIFIED_AUTHORIZATION",
        Effect.BLOCK,
        "Approval is claimed but not verified",
    )
    APPROVAL_MISMATCH = "APPROVAL_MISMATCH", Effect.NOTE, "An approval exists but does not cover this case"
    APPROVAL_INCOMPLETE = "APPROVAL_INCOMPLETE", Effect.NOTE, "The reviews do not amount to an approval"
    APPROVAL_LOOKUP_FAILED = "APPROVAL_LOOKUP_FAILED", Effect.BLOCK, "An approval source could not be asked"
    POLICY_ERROR = "POLICY_ERROR", Effect.HALT, "A policy rule could not be evaluated"
    PERMIT_WITHHELD = "PERMIT_WITHHELD", Effect.NOTE, "Policy leaves this case to a person"
    SHADOW_MODE = "SHADOW_MODE", Effect.NOTE, "Outside shadow mode this would have been permitted"
    AUTO_CLOSE_SUSPENDED = "AUTO_CLOSE_SUSPENDED", Effect.GUARD, "A confirmed miss suspended this rule"
    CONFIRMED_ATTACK = "CONFIRMED_ATTACK", Effect.VETO, "A reviewer judged this very pattern malicious"
    RECENT_ATTACK = (
        "RECENT_ATTACK",
        Effect.VETO,
        "A reviewer recently confirmed an attack on or by this party",
    )
    AUTOMATION_OFF = "AUTOMATION_OFF", Effect.NOTE, "Policy does not let judges permit this case"
    NO_QUORUM = "NO_QUORUM", Effect.NOTE, "No calibrated precedent judge or qualified pair of models vouched"

    # The routine judge
    NOT_ROUTINE = "NOT_ROUTINE", Effect.BLOCK, "Not routine"
    KNOWN_ATTACK = "KNOWN_ATTACK", Effect.BLOCK, "The same pattern was judged malicious"
    ALERT_BURST = "ALERT_BURST", Effect.BLOCK, "The rule is firing far above its routine rate"
    REFIT_NEEDED = "REFIT_NEEDED", Effect.BLOCK, "This judge knows no routines; run `demur fit` again"

    # The precedent judge
    PRECEDENT_HOLD = "PRECEDENT_HOLD", Effect.BLOCK, "Too like past attacks to close"
    NEW_SOURCE = "NEW_SOURCE", Effect.BLOCK, "The history has nothing from this source"
    NEW_RULE = "NEW_RULE", Effect.BLOCK, "The history has no benign case of this rule"
    UNCALIBRATED = "UNCALIBRATED", Effect.BLOCK, "The history is too small for the miss rate asked"

    # Any judge
    EVIDENCE_TOO_LONG = "EVIDENCE_TOO_LONG", Effect.BLOCK, "The evidence is too long to judge whole"
    JUDGE_FAILED = "JUDGE_FAILED", Effect.BLOCK, "A judge could not give an opinion"

    # Model calls
    MODEL_TIMEOUT = "MODEL_TIMEOUT", Effect.BLOCK, "A model did not answer in time"
    MODEL_RATE_LIMITED = "MODEL_RATE_LIMITED", Effect.BLOCK, "A model's server is limiting our requests"
    MODEL_UNAVAILABLE = "MODEL_UNAVAILABLE", Effect.BLOCK, "A model's server failed or could not be reached"
    MODEL_REQUEST_REJECTED = "MODEL_REQUEST_REJECTED", Effect.BLOCK, "A model's server rejected the request"
    MODEL_REFUSED = "MODEL_REFUSED", Effect.BLOCK, "A model refused to answer"
    INVALID_REPLY = "INVALID_REPLY", Effect.BLOCK, "A model's reply broke its contract"
    INVENTED_EVIDENCE = "INVENTED_EVIDENCE", Effect.BLOCK, "A model cited evidence that does not exist"
    SPENDING_CAP = "SPENDING_CAP", Effect.BLOCK, "The cap on model calls or cost was reached"

    # Models' opinions
    MODEL_NOT_QUALIFIED = (
        "MODEL_NOT_QUALIFIED",
        Effect.NOTE,
        "A model is not qualified for this kind of case, so can only object",
    )
    UNSTABLE_OPINION = "UNSTABLE_OPINION", Effect.BLOCK, "A model changed its answer when asked another way"
    SECRET_MASKED = "SECRET_MASKED", Effect.BLOCK, "The models could not see text that was masked as a secret"
    MODEL_OBJECTION = "MODEL_OBJECTION", Effect.BLOCK, "A model objected"
    UNSUPPORTED_CLAIM = "UNSUPPORTED_CLAIM", Effect.BLOCK, "A claim cites no evidence of this case"
    CLAIM_CHALLENGED = "CLAIM_CHALLENGED", Effect.BLOCK, "One model challenged another's claim"
    MATERIAL_MODEL_DISAGREEMENT = (
        "MATERIAL_MODEL_DISAGREEMENT",
        Effect.BLOCK,
        "One model passed, another did not",
    )


FROM_LISTS = frozenset({Code.CRITICAL_ASSET, Code.KNOWN_INDICATOR})


class Finding(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    code: Code
    detail: str = ""
    """Written by the gate, never by a model. It may quote untrusted text."""
    path: str = ""
    """With `line`, where in a change it was found."""
    line: int = 0

    def __str__(self) -> str:
        return f"{self.code.summary}: {self.detail}" if self.detail else self.code.summary
