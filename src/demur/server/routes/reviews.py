"""The queue, and verdicts on what waits in it."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Path, Query
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from demur.core.errors import NotFoundError
from demur.gate.suspensions import Suspension
from demur.server import schemas
from demur.server.access import Administrator, Party, Reviewer, TheService, Watcher
from demur.server.review import parts, queue, tallies
from demur.server.review.selection import Selection
from demur.server.review.timeline import timeline
from demur.server.review.types import WAITING, Reason
from demur.server.service import Service
from demur.server.tokens import Role

router = APIRouter(prefix="/v1", tags=["reviews"])


class _Wait(schemas.Strict):
    wait: Annotated[float, Field(ge=0, le=50, description="Seconds to wait for a verdict.")] = 0


class _Page(queue.View, schemas.Strict):
    offset: schemas.Position = 0
    limit: schemas.Limit = 50


class _Parts(schemas.StrictSearch):
    within: schemas.PartId | None = None
    offset: schemas.Position = 0
    limit: schemas.Limit = 50


@router.get("/assessments/{assessment_id}/review")
async def review(
    service: TheService, token: Party, assessment_id: str, asked: Annotated[_Wait, Query()]
) -> schemas.Standing:
    """Where a review stands. Once it is `approved`, submit the case again: only a `permit` lets it proceed."""
    found = await run_in_threadpool(_review_of, service, assessment_id, token.role)
    if found.state != WAITING or not asked.wait:
        return found
    await service.verdict_waiter.wait(assessment_id, asked.wait)
    return await run_in_threadpool(_review_of, service, assessment_id, token.role)


@router.post("/assessments/{assessment_id}/review")
def decide(
    service: TheService, token: Reviewer, assessment_id: str, body: schemas.CaseVerdict
) -> schemas.Standing:
    """Give a verdict. `approved` signs an approval of a held action or change; a `malicious` permit is a miss."""
    service.review_service.decide(assessment_id, body.given_by(token), replace=body.replace)
    return _review_of(service, assessment_id, token.role)


@router.get("/queue")
def waiting(service: TheService, _: Reviewer, page: Annotated[_Page, Query()]) -> schemas.QueuePage:
    """Incidents and other entries, worst first unless `sort` says otherwise."""
    with service.review_service.reading() as connection:
        found = queue.listed(connection, page, offset=page.offset, limit=page.limit)
        totals, end = queue.totals(connection, page), page.offset + page.limit
        return schemas.QueuePage(
            waiting=tallies.waiting(connection),
            matching=totals.cases,
            total=totals.entries,
            pages=-(-totals.entries // page.limit),
            groups=[schemas.Group.of(each) for each in found],
            next=end if end < totals.entries else None,
        )


@router.get("/queue/{key}")
def incident(
    service: TheService, _: Reviewer, key: str, asked: Annotated[_Parts, Query()]
) -> schemas.Incident:
    """One entry, or the one that it has been merged into, with its parts and its timeline."""
    paging = {"offset": asked.offset, "limit": asked.limit}
    with service.review_service.reading() as connection:
        entry = queue.entry(connection, key, queue.View(**asked.terms))
        if asked.within:
            found = parts.varieties(connection, entry.key, asked, asked.within, **paging)
        else:
            found = parts.rules(connection, entry.key, asked, **paging)
        events = timeline(connection, entry, service.review_service.window)
    end = asked.offset + asked.limit
    more: dict[str, object] = {"parts": found.shown, "next": end if end < found.total else None}
    more |= {"timeline": events.lines, "timeline_complete": events.complete}
    return schemas.Incident.of(entry._asdict() | more)


@router.post("/queue/{key}/review", response_model_exclude_defaults=True)
def decide_group(
    service: TheService, token: Reviewer, key: str, body: schemas.GroupVerdict
) -> schemas.Decided:
    """Give a verdict on the members that still wait."""
    selection = Selection(key, body.through, body.only, search=body.matching)
    result = service.review_service.decide_group(selection, body.given_by(token))
    with service.ledger.reading() as connection:
        if not (result.cases or selection.held_copy(connection)):  # A call may wait for a second approver.
            raise NotFoundError("no case of that group is waiting")
        differing = replace(selection, seen=body.through).differing(connection, body.verdict)
    return schemas.Decided(
        decided=result.cases,
        verdict_id=next(iter(result.notes), None),
        decided_otherwise=sum(each.cases for each in differing),
    )


@router.post("/verdicts/{verdict_id}/undo")
def undo(
    service: TheService, token: Reviewer, verdict_id: Annotated[schemas.Sequence, Path()]
) -> schemas.Undone:
    """Put each case on which that verdict is still in force back as it was."""
    return schemas.Undone(undone=service.review_service.undo(verdict_id, token.name))


@router.get("/suspensions")
def suspended(service: TheService, _: Watcher) -> list[Suspension]:
    """The rules that a confirmed miss has taken out of the gate's hands."""
    return service.review_service.suspensions()


@router.delete("/suspensions/{assessment_id}", status_code=204)
def lift(service: TheService, token: Administrator, assessment_id: str) -> None:
    service.review_service.lift_suspension(assessment_id, token.name)


def _review_of(service: Service, assessment_id: str, role: Role) -> schemas.Standing:
    item = service.review_service.review(assessment_id)
    # A submitter is not told which of its permits are audited, nor what reviewers wrote.
    if item.review is None or (role is Role.SUBMIT and item.review.reason is not Reason.HELD):
        raise NotFoundError("that assessment was not held for review")
    now = {"state": item.state, "approvals": item.signatures, "approvals_needed": item.needed or None}
    standing = schemas.Standing.model_validate(dict(item.review) | now | {"verdicts": item.history})
    return standing.model_copy(update={"comment": None, "verdicts": []}) if role is Role.SUBMIT else standing
