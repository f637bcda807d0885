"""The API's bodies, as its OpenAPI description gives them. A type with nothing to hide needs no view here."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from demur.core import assessment as core
from demur.core.decision import Outcome, Status
from demur.core.kind import Kind
from demur.server.review.items import SignedApproval
from demur.server.review.search import Search
from demur.server.review.types import Reason, Review, ReviewState
from demur.server.review.verdicts import GivenVerdict
from demur.server.tokens import Token
from demur.store.ledger.notes import Verdict

MAX_COMMENT = 4000

Text = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")]
Position = Annotated[int, Field(ge=0, lt=2**31)]
Sequence = Annotated[int, Field(ge=0, lt=2**53)]
PartId = Annotated[str, Field(pattern=r"^\w{1,8}:[0-9a-f]{0,64}$")]
Limit = Annotated[int, Field(ge=1, le=500)]


class Strict(BaseModel):
    # A misspelt parameter would have a record judged, or a list filtered, otherwise than the caller meant.
    model_config = ConfigDict(extra="forbid")


class StrictSearch(Search, Strict):
    pass


class View(BaseModel):
    # Each field is read from the attribute of its name. Whatever else the source has is not shown.
    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def of(cls, source: object) -> Self:
        return cls.model_validate(source)


class Error(BaseModel):
    error: str


class Assessment(View):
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

    @model_validator(mode="before")
    @classmethod
    def _as_printed(cls, source: object) -> object:
        return source.to_dict() if isinstance(source, core.Assessment) else source


class PastVerdict(View):
    verdict: Verdict
    reviewer: str
    time: datetime
    comment: str | None
    id: int = Field(description="Names it for an undo.")
    undone_by: str | None


class Standing(Review):
    """A review as it stands now. `reviewer`, `time` and `comment` are those of the verdict in force."""

    state: ReviewState | Literal["spent", "withdrawn"] = Field(  # type: ignore[assignment]
        description="An approval that no longer releases the case is `spent`, `expired` or `withdrawn`."
    )
    approvals: list[SignedApproval]
    approvals_needed: int | None = Field(description="How many people must approve. Null until one has.")
    verdicts: list[PastVerdict] = Field(description="Oldest first. A submitter is not shown them.")


class Listed(View):
    assessment_id: str = Field(validation_alias="id")
    recorded: datetime
    kind: Kind
    outcome: Outcome
    findings: list[str]
    review: Review | None
    assessment: Assessment | None = Field(description="Null once its evidence is erased.")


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
    through: Sequence = Field(description="The entry's `latest`, as the reviewer saw it.")
    only: PartId | None = Field(None, description="The `id` of one of its rules or varieties.")
    matching: StrictSearch = Field(StrictSearch(), description="Only the cases that meet this search.")


class Group(View):
    """An entry of the queue: an incident, an audit, or equal calls or changes."""

    key: str
    kind: Kind
    reason: Reason
    shadow: bool = Field(description="Outside shadow mode its alerts would have been closed.")
    waiting: int
    matching: int = Field(description="How many of those meet the search.")
    latest: int
    first: datetime
    last: datetime
    worst: Assessment | None


class QueuePage(BaseModel):
    waiting: int = Field(description="Cases in the whole queue.")
    matching: int = Field(description="Cases that meet the search.")
    total: int = Field(description="Entries that hold them.")
    pages: int
    groups: list[Group]
    next: int | None = Field(description="Give it as `offset` for the next page.")


class Part(View):
    id: str
    waiting: int
    varieties: int
    example: Assessment | None


class TimelineLine(View):
    first: datetime
    last: datetime
    state: Literal["waiting", "decided", "closed", "would_close"]
    alerts: int
    example: Assessment | None


class Incident(Group):
    parts: list[Part] = Field(
        description="Its rules or, `within` one, its varieties. Worst first, then rarest."
    )
    next: int | None = Field(description="Give it as `offset` for more parts.")
    timeline: list[TimelineLine]
    timeline_complete: bool


class Undone(BaseModel):
    undone: int = Field(description="How many cases are as they were before the verdict.")


class Decided(BaseModel):
    decided: int
    verdict_id: int | None = Field(None, description="Names it for an undo.")
    decided_otherwise: int = Field(
        0,
        description="Members given another verdict since the one named in `through` came. Left out if none.",
    )


class Batch(View):
    id: str
    kind: Kind
    state: Literal["running", "done"]
    time: datetime
    size: int
    unreadable: int
    decided: int
    notices: list[str]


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


class Webhook(View):
    name: str
    pending: int
    abandoned: int
    problem: str | None = Field(description="Why an undelivered event last failed.")
