"""The API's bodies, as its OpenAPI description gives them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from demur.core.decision import Outcome, Status
from demur.core.kind import Kind
from demur.server import batches
from demur.server.review import listing, queue
from demur.server.review.items import Item, Validity
from demur.server.review.types import Reason
from demur.server.review.verdicts import GivenVerdict
from demur.server.tokens import Token
from demur.store.ledger.notes import Verdict

MAX_COMMENT = 4000

Text = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")]
Position = Annotated[int, Field(ge=0, lt=2**31)]
Sequence = Annotated[int, Field(ge=0, lt=2**53)]
Limit = Annotated[int, Field(ge=1, le=500)]
ReviewState = Literal["waiting", "expired", "benign", "malicious", "approved", "dismissed"]


class Strict(BaseModel):
    # A misspelt parameter would have a record judged, or a list filtered, otherwise than the caller meant.
    model_config = ConfigDict(extra="forbid")


class Error(BaseModel):
    error: str


class Assessment(BaseModel):
    """As `demur assess --json` prints it. Act only on the outcome `permit`."""

    model_config = ConfigDict(extra="allow")

    format: int
    assessment_id: str
    case_id: str
    outcome: Outcome
    status: Status
    findings: list[str]
    reasons: list[str]
    policy: dict[str, Any]
    case: dict[str, Any]
    evaluations: list[dict[str, Any]]


class Review(BaseModel):
    reason: Reason
    state: ReviewState
    group: str
    reviewer: str | None
    time: datetime | None
    comment: str | None
    approval_id: str | None

    @classmethod
    def of(cls, review: listing.Review) -> Self:
        return cls(**review._asdict())


class PastVerdict(BaseModel):
    verdict: Verdict
    reviewer: str
    time: datetime
    comment: str | None


class SignedApproval(BaseModel):
    id: str
    state: Validity
    approver: str | None
    expires: datetime | None


class Standing(BaseModel):
    """A review as it stands now. `reviewer`, `time` and `comment` are those of the latest verdict."""

    reason: Reason
    state: ReviewState | Literal["spent", "withdrawn"] = Field(
        description="An approval that no longer releases the case is `spent`, `expired` or `withdrawn`."
    )
    group: str
    reviewer: str | None
    time: datetime | None
    comment: str | None
    approval_id: str | None
    approvals: list[SignedApproval]
    approvals_needed: int | None = Field(description="How many people must approve. Null until one has.")
    verdicts: list[PastVerdict] = Field(description="Oldest first. A submitter is not shown them.")

    @classmethod
    def of(cls, item: Item, review: listing.Review) -> Self:
        now = {
            "state": item.state,
            "approvals": [each._asdict() for each in item.signatures],
            "approvals_needed": item.needed or None,
            "verdicts": [each._asdict() for each in item.verdicts],
        }
        return cls.model_validate(review._asdict() | now)


class Listed(BaseModel):
    assessment_id: str
    recorded: datetime
    kind: Kind
    outcome: Outcome
    findings: list[str]
    review: Review | None
    assessment: Assessment | None = Field(description="Null once its evidence is erased.")

    @classmethod
    def of(cls, each: listing.Listed) -> Self:
        return cls(
            assessment_id=each.id,
            recorded=each.recorded,
            kind=each.kind,
            outcome=each.outcome,
            findings=each.findings,
            review=Review.of(each.review) if each.review else None,
            assessment=Assessment(**each.assessment.to_dict()) if each.assessment else None,
        )


class AssessmentPage(BaseModel):
    items: list[Listed]
    next: int | None = Field(description="Give it as `before` for the next page.")


class VerdictBody(Strict):
    verdict: Verdict
    comment: Annotated[str, Field(max_length=MAX_COMMENT, pattern=r"^[^\x00]*$")] = ""

    def given_by(self, token: Token) -> GivenVerdict:
        return GivenVerdict(self.verdict, token.name, self.comment)


class CaseVerdict(VerdictBody):
    replace: bool = Field(False, description="Correct an earlier, different verdict.")


class GroupVerdict(VerdictBody):
    through: Sequence = Field(description="The group's `latest`, as the reviewer saw it.")


class Group(BaseModel):
    key: str
    kind: Kind
    reason: Reason
    waiting: int
    latest: int
    worst: Assessment | None

    @classmethod
    def of(cls, group: queue.Group) -> Self:
        return cls.model_validate(group._asdict() | {"worst": group.worst and group.worst.to_dict()})


class QueuePage(BaseModel):
    waiting: int = Field(description="In the whole queue.")
    groups: list[Group]
    next: int | None = Field(description="Give it as `offset` for the next page.")


class Decided(BaseModel):
    decided: int
    decided_otherwise: int = Field(
        0,
        description="Members given another verdict since the one named in `through` came. Left out if none.",
    )


class Batch(BaseModel):
    id: str
    kind: Kind
    state: Literal["running", "done"]
    time: datetime
    size: int
    unreadable: int
    decided: int
    notices: list[str]

    @classmethod
    def of(cls, batch: batches.Batch) -> Self:
        return cls.model_validate(batch._asdict() | {"state": batch.state.value})


class BatchItem(BaseModel):
    """With neither an assessment's id nor a problem, it is not yet decided."""

    position: int
    assessment_id: str | None
    assessment: Assessment | None
    problem: str | None


class BatchPage(BaseModel):
    items: list[BatchItem]
    next: int | None = Field(description="Give it as `start` for the next page.")


class Receipt(BaseModel):
    receipt: str = Field(description="A compact JWS, for `demur ledger receipt`.")


class Suspension(BaseModel):
    assessment_id: str
    kind: Kind
    format: str
    rule: str
    time: datetime


class Webhook(BaseModel):
    name: str
    pending: int
    abandoned: int
    problem: str | None = Field(description="Why an undelivered event last failed.")
