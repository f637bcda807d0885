"""How well the gate is doing, and the judges that verdicts have taught."""

from datetime import date, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query
from pydantic import Field

from demur.core.kind import Kind
from demur.server import schemas
from demur.server.access import Administrator, Reviewer, TheService, Watcher
from demur.server.learning import judge_store, promotions
from demur.server.learning.trial import Miss
from demur.server.review import rates

router = APIRouter(prefix="/v1", tags=["learning"])


class _Period(schemas.Strict):
    kind: Kind | None = None
    since: Annotated[date | None, Field(description="The first day to count, in UTC.")] = None


class Estimate(schemas.View):
    """A value with its 95% interval, or else why it is unmeasured."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    unmeasured: str | None = Field(None, validation_alias="reason")


class Overview(schemas.View):
    work_saved: float | None = Field(description="The share of decisions that were unaudited permits.")
    malicious_permits: Estimate = Field(description="P(malicious | permit).")
    miss_rate: Estimate = Field(description="missed / (missed + caught).")
    observed: dict[str, int] = Field(description="The counts behind them, unweighted.")


class Count(schemas.View):
    count: int
    total: int


class Score(schemas.View):
    closed: Count = Field(description="Of the benign alerts.")
    missed: Count = Field(description="Of the attacks.")
    work_saved: float = Field(description="`closed`, weighted for audits.")
    miss_rate: float = Field(description="`missed`, weighted for audits.")


class Comparison(schemas.View):
    """On the latest verdicts, which were left out of a fit for this test."""

    current: Score
    candidate: Score


class Report(schemas.View):
    against: str = Field(description="The version of the judge that was in force.")
    history: int
    verdicts: int
    comparison: Comparison | None
    misses: list[Miss]
    concerns: list[str] = Field(description="With any of these, promotion has to be forced.")
    notices: list[str]


class Judge(schemas.View):
    number: int
    state: judge_store.State
    by: str
    time: datetime
    version: str
    problem: str | None
    report: Report | None


class JudgeChange(schemas.View):
    action: Literal["promote", "rollback"]
    number: int
    replaced: int
    by: str
    time: datetime
    overruled: list[str]


class Judges(schemas.View):
    in_force: int = Field(description="0 is the configured history.")
    summary: str
    judges: list[Judge]
    changes: list[JudgeChange]


class Promotion(schemas.Strict):
    force: bool = False


class Rollback(schemas.Strict):
    to: schemas.Position | None = Field(None, description="By default the judge before; 0 is the history.")


_Number = Annotated[int, Path(ge=0, lt=2**31)]


@router.get("/overview")
def overview(service: TheService, _: Watcher, period: Annotated[_Period, Query()]) -> Overview:
    """Work saved, beside what the audits say it costs."""
    with service.review_service.reading() as connection:
        found = rates.estimate(connection, period.kind, period.since)
    return Overview.of(found._asdict() | {"observed": found.observed._asdict()})


@router.get("/judges")
def judges(service: TheService, _: Reviewer) -> Judges:
    """The judge in force, and the latest candidates and changes."""
    with service.ledger.reading() as connection:
        return Judges.of(promotions.status(connection))


@router.post("/judges", status_code=202)
def refit(service: TheService, token: Administrator) -> Judge:
    """Start a refit. Poll the judge until its state is no longer `fitting`."""
    return judge(service, token, service.refits.start(token.name))


@router.get("/judges/{number}")
def judge(service: TheService, _: Reviewer, number: _Number) -> Judge:
    with service.ledger.reading() as connection:
        return Judge.of(judge_store.get(connection, number))


@router.post("/judges/{number}/promotion")
def promote(service: TheService, token: Administrator, number: _Number, body: Promotion) -> Judges:
    """Every server and worker follows within seconds."""
    with service.ledger.transaction() as transaction:
        promotions.promote(transaction, number, token.name, force=body.force)
    return judges(service, token)


@router.post("/judges/rollback")
def roll_back(service: TheService, token: Administrator, body: Rollback) -> Judges:
    with service.ledger.transaction() as transaction:
        promotions.roll_back(transaction, token.name, body.to)
    return judges(service, token)


@router.delete("/judges/{number}", status_code=204)
def discard(service: TheService, _: Administrator, number: _Number) -> None:
    """Delete a judge that is not in force, and with it the words that it kept from evidence."""
    with service.ledger.transaction() as transaction:
        promotions.discard(transaction, number)
