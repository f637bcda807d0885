"""How much work the gate saves, and what that costs in misses."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from enum import IntEnum

from fastapi import APIRouter, Request, Response

from demur.core.decision import Outcome
from demur.core.kind import Kind
from demur.server.access import TheService
from demur.server.learning.promotions import status
from demur.server.pages.rendering import page
from demur.server.review import rates, tallies

router = APIRouter()


class _Period(IntEnum):
    WEEK = 7
    MONTH = 30
    QUARTER = 90


@router.get("/overview")
def show_overview(
    request: Request, service: TheService, kind: Kind | None = None, days: _Period = _Period.MONTH
) -> Response:
    first = datetime.now(UTC).date() - timedelta(days - 1)
    with service.review_service.reading() as connection:
        counts = tallies.grouped(connection, "day", kind, first.isoformat())
        measured = rates.estimate(connection, kind, first)
        learning = status(connection, limit=5)
    by_day = {
        day: {outcome.value: counts[day.isoformat()][outcome] for outcome in Outcome}
        for day in (first + timedelta(n) for n in range(days))
    }
    return page(
        request,
        "overview.html",
        kind=kind,
        days=int(days),
        by_day=by_day,
        top=_round_up(max(sum(each.values()) for each in by_day.values())),
        rates=measured,
        learning=learning,
        reach=_axis_end(measured),
        audit_rate=service.review_service.audit_rate,
    )


def _axis_end(measured: rates.Rates) -> float:
    """The end of the axis that both rates are drawn on."""
    both = measured.miss_rate, measured.malicious_permits
    highest = max((each.high for each in both if isinstance(each, rates.Estimate)), default=0)
    return min(1, _round_up(1000 * highest) / 1000)


def _round_up(value: float) -> int:
    """The end of an axis whose quarters are round numbers."""
    ends: Iterator[int] = (4 * step * 10**power for power in range(20) for step in (1, 2, 3, 4, 5, 6, 8))
    return next(end for end in ends if end >= value)
