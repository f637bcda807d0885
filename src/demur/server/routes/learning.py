"""How well the gate is doing, and the judges that verdicts have taught."""

from datetime import date
from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from demur.core.case import Kind
from demur.review import rates
from demur.server import schemas
from demur.server.access import TheService, Watcher

router = APIRouter(prefix="/v1", tags=["learning"])


class _Period(schemas.Strict):
    kind: Kind | None = None
    since: Annotated[date | None, Field(description="The first day to count, in UTC.")] = None


class Estimate(BaseModel):
    """A value with its 95% interval, or else why it is unmeasured."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    unmeasured: str | None = None

    @classmethod
    def of(cls, found: rates.Estimate | rates.Unmeasured) -> Self:
        return cls(unmeasured=found.reason) if isinstance(found, rates.Unmeasured) else cls(**found._asdict())


class Overview(BaseModel):
    work_saved: float | None = Field(description="The share of decisions that were unaudited permits.")
    malicious_permits: Estimate = Field(description="P(malicious | permit).")
    miss_rate: Estimate = Field(description="missed / (missed + caught).")
    observed: dict[str, int] = Field(description="The counts behind them, unweighted.")


@router.get("/overview")
def overview(service: TheService, _: Watcher, period: Annotated[_Period, Query()]) -> Overview:
    """Work saved, beside what the audits say it costs."""
    with service.desk.reading() as connection:
        found = rates.estimate(connection, period.kind, period.since)
    return Overview(
        work_saved=found.work_saved,
        malicious_permits=Estimate.of(found.malicious_permits),
        miss_rate=Estimate.of(found.miss_rate),
        observed=found.observed._asdict(),
    )
