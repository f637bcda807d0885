"""How much work the gate saves, what that costs in misses, and what an administrator can do about it."""

from datetime import UTC, datetime, timedelta
from enum import IntEnum
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.responses import HTMLResponse

from demur.core.decision import Outcome
from demur.core.errors import NotAllowedError
from demur.core.kind import Kind
from demur.gate import suspensions
from demur.server.access import TheService
from demur.server.learning import promotions
from demur.server.pages.guards import Analyst
from demur.server.pages.rendering import go_to, page
from demur.server.report import document, figures, follower, period
from demur.server.review import audits, rates, tallies
from demur.server.service import Service
from demur.server.tokens import Role, Token

router = APIRouter()

_OUTCOMES = {Outcome.PERMIT.value: "permitted", Outcome.REVIEW.value: "held", Outcome.DENY.value: "denied"}
_NEAR_STRIDES = 2
"""A request helps the report's counters this far. The rest is left to the background."""


class _Period(IntEnum):
    WEEK = 7
    MONTH = 30
    QUARTER = 90


def _administering(token: Analyst) -> Token:
    if token.role is not Role.ADMINISTER:
        raise NotAllowedError(f"this needs the role {Role.ADMINISTER}, so nothing was changed")
    return token


_Administrator = Annotated[Token, Depends(_administering)]
_Number = Annotated[int, Form(ge=0, lt=2**31)]
_Date = Annotated[str, Query(max_length=100)]


@router.get("/overview")
def show_overview(
    request: Request,
    service: TheService,
    token: Analyst,
    kind: Kind | None = None,
    days: _Period = _Period.MONTH,
) -> Response:
    today = datetime.now(UTC).date()
    first = today - timedelta(days - 1)
    _count(service)
    with service.review_service.reading() as connection:
        counts = tallies.grouped(connection, "day", kind, first.isoformat())
        measured = rates.estimate(connection, kind, first)
        learning = promotions.status(connection, limit=5)
        concerns = {judge.number: promotions.concerns(connection, judge) for judge in learning.judges}
        promoted = promotions.ever_promoted(connection)
        suspended = suspensions.in_force(connection)
        alerts = figures.headline(connection, period.resolve(connection, int(days)))
    by_day = {day: counts[day.isoformat()] for day in (first + timedelta(n) for n in range(days))}
    bound = (
        measured.malicious_permits.high if isinstance(measured.malicious_permits, rates.Estimate) else None
    )
    return page(
        request,
        "overview.html",
        troubles=_troubles(service),
        kind=kind,
        days=int(days),
        by_day=by_day,
        outcomes=_OUTCOMES,
        chart=document.bars(by_day, _OUTCOMES, first, today),
        rates=measured,
        bound=bound,
        at_most=document.at_most,
        next_bound=rates.next_bound(bound, measured.observed.audits_judged),
        reach=_axis_end(measured),
        audit_rate=service.review_service.audit_rate,
        daily_audits=audits.DAILY,
        alerts=alerts,
        summary=document.summary(alerts) if alerts.whole.total and (kind is None or kind.is_event) else [],
        suspended=suspended,
        learning=learning,
        concerns=concerns,
        promoted=promoted,
        administers=token.role is Role.ADMINISTER,
    )


@router.get("/report")
def show_report(
    request: Request, service: TheService, since: _Date = "7d", until: _Date = "", download: bool = False
) -> Response:
    day_first = service.settings.day_first
    start, end = period.parse_start(since, day_first), period.parse_day(until, day_first) if until else None
    _count(service)
    with service.review_service.reading() as connection:
        found = figures.report(connection, period.resolve(connection, start, end))
    if download:
        name = f"demur-report-{found.headline.period.last}.html"
        saved = {"Content-Disposition": f'attachment; filename="{name}"'}
        return HTMLResponse(document.whole_file(found), headers=saved)
    return page(request, "report.html", body=document.body(found), since=since, until=until)


@router.post("/suspensions/lift")
def lift(service: TheService, token: _Administrator, miss: Annotated[str, Form(max_length=100)]) -> Response:
    with service.ledger.transaction() as transaction:
        suspensions.lift(transaction, miss, token.name)
    return go_to("/overview")


@router.post("/judges/refit")
def refit(service: TheService, token: _Administrator) -> Response:
    service.refits.start(token.name)
    return go_to("/overview#judges")


@router.post("/judges/promote")
def promote(
    service: TheService, token: _Administrator, number: _Number, force: Annotated[bool, Form()] = False
) -> Response:
    with service.ledger.transaction() as transaction:
        promotions.promote(transaction, number, token.name, force=force)
    return go_to("/overview#judges")


@router.post("/judges/rollback")
def roll_back(service: TheService, token: _Administrator, number: _Number) -> Response:
    """The form names its judge, so that a second click does not go back a second step."""
    with service.ledger.transaction() as transaction:
        promotions.roll_back(transaction, token.name, number)
    return go_to("/overview#judges")


def _troubles(service: Service) -> list[str]:
    troubles = [
        f"The last good {each.path} is still in use, since {each.since:%Y-%m-%d %H:%M} UTC. {each.problem}"
        for each in service.gate.stale_files
    ]
    if service.sync and (health := service.sync.health()).problem:
        last = f" It last worked at {health.succeeded:%Y-%m-%d %H:%M} UTC." if health.succeeded else ""
        troubles.append(f"Nothing is being closed in the SIEM: {health.problem}.{last}")
    return troubles


def _count(service: Service) -> None:
    for _ in range(_NEAR_STRIDES):
        if not follower.follow(service.ledger):
            break


def _axis_end(measured: rates.Rates) -> float:
    """The end of the axis that both rates are drawn on."""
    both = measured.miss_rate, measured.malicious_permits
    highest = max((each.high for each in both if isinstance(each, rates.Estimate)), default=0)
    return min(1, document.round_up(1000 * highest) / 1000)
