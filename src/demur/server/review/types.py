"""The words of a review."""

from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from pydantic import BaseModel


class Reason(StrEnum):
    """Why a case is before a person."""

    HELD = "held"
    AUDIT = "audit"
    RECALLED = "recalled"
    """It was closed, and then an attack was confirmed on its host or by its actor. It is no audit."""
    UNASKED = "unasked"
    """Someone gave a verdict on a case that was never queued. It is no part of the audited sample."""


WAITING = "waiting"
EXPIRED = "expired"
"""A review's state is one of these two, or a verdict. It expires if its evidence is erased as it waits."""
ReviewState = Literal["waiting", "expired", "benign", "malicious", "approved", "dismissed"]


class Review(BaseModel):  # The API shows every field.
    reason: Reason
    state: ReviewState
    group: str
    reviewer: str | None
    time: datetime | None
    comment: str | None
    approval_id: str | None


class EventType(StrEnum):
    PERMITTED = "assessment.permitted"
    HELD = "assessment.held"
    DENIED = "assessment.denied"
    AUDIT = "audit.requested"
    RECALLED = "assessment.recalled"
    VERDICT = "review.decided"
    SUSPENDED = "rule.suspended"


class Event(NamedTuple):
    type: EventType
    sequence: int
    """Of the assessment that it concerns."""
    kind: str
