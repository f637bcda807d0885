"""One case and its verdict; finding a case; and those lately decided."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy import func, select

from demur import kinds
from demur.core.errors import ConflictError, ErasedError, InputError, NotFoundError
from demur.gate.approving import people_needed
from demur.gate.suspensions import is_a_miss
from demur.server import schemas
from demur.server.access import TheService
from demur.server.pages.evidence import lay_out
from demur.server.pages.rendering import PAGE, go_to, page
from demur.server.pages.routes import News, Refusal, TheVisit, VerdictForm, Visit, news_of, path_of, place_of
from demur.server.review import approving, listing, queue
from demur.server.review.names import LONGEST
from demur.server.review.selection import Selection
from demur.server.review.types import WAITING
from demur.server.review.undo import undoable
from demur.store.ledger.notes import Verdict
from demur.store.ledger.stored import assessment_at, sequence_of, tip

router = APIRouter()


class _CaseForm(VerdictForm):
    through: schemas.Sequence | None = None
    """Set to decide the equal audits too."""


@router.get("/cases/{assessment_id}")
def show_case(
    visit: TheVisit, assessment_id: str, news: News, part: Annotated[int, Query(ge=1)] = 1
) -> Response:
    return _case_page(visit, assessment_id, part, news=news)


@router.post("/cases/{assessment_id}")
def decide(visit: TheVisit, assessment_id: str, form: Annotated[_CaseForm, Form()]) -> Response:
    reviews = visit.service.review_service
    item = reviews.review(assessment_id)
    try:
        given = form.given_by(visit.token)
        if item.review and form.through is not None:
            result = reviews.decide_group(Selection(item.review.group, form.through, seen=form.seen), given)
        else:
            result = reviews.decide(assessment_id, given, seen=form.seen)
    except InputError as error:
        return _case_page(visit, assessment_id, refusal=Refusal.of(error, form))
    # An approval stays in view: what it released is shown, and a second click meets no other call.
    approves = given.verdict is Verdict.APPROVED and not item.kind.is_event
    leads_on = item.state == WAITING and result.notes and not approves
    if leads_on and item.review:
        return visit.go_on_from(item.review.group, news_of(result))
    return visit.go_to(f"/cases/{assessment_id}", **news_of(result))


@router.post("/cases/{assessment_id}/undo")
def undo(visit: TheVisit, assessment_id: str, verdict_id: Annotated[schemas.Sequence, Form()]) -> Response:
    """On every case that the verdict was given on. It leads back to this one, or to its incident."""
    reviews = visit.service.review_service
    review = reviews.review(assessment_id).review
    try:
        several = reviews.undo(verdict_id, visit.token.name) > 1
    except NotFoundError:  # A second press, or a colleague was first.
        return visit.go_to(f"/cases/{assessment_id}", unchanged=1)
    with reviews.reading() as connection, suppress(NotFoundError):
        entry = queue.entry(connection, review.group if review and several else "", visit.view)
        return visit.go_to(path_of(entry), at=place_of(entry), after=verdict_id)
    return visit.go_to(f"/cases/{assessment_id}", at=None, after=verdict_id)


@router.get("/decided")
def show_decided(
    request: Request, service: TheService, start: Annotated[schemas.Position, Query()] = 0
) -> Response:
    with service.ledger.reading() as connection:
        found = listing.decided(connection, offset=start, limit=PAGE + 1)
    return page(request, "decided.html", entries=found[:PAGE], more=len(found) > PAGE, start=start)


@router.get("/find")
def find(
    request: Request, service: TheService, name: Annotated[schemas.Text, Query(alias="id")] = ""
) -> Response:
    """By the assessment's id or, failing that, by the case's own, which an outsider may have chosen.

    What is no id is searched for in the queue.
    """
    name = name.strip()
    with service.review_service.reading() as connection:
        with suppress(NotFoundError):
            sequence_of(connection, name.lower())
            return go_to(f"/cases/{name.lower()}")
        found = listing.listed(connection, case_id=name, limit=PAGE + 1)
    if len(found) == 1:
        return go_to(f"/cases/{found[0].id}")
    if not found:
        return go_to("/", q=name[:LONGEST])
    return page(request, "found.html", name=name, entries=found[:PAGE], more=len(found) > PAGE)


def _case_page(visit: Visit, assessment_id: str, part: int = 1, **values: Any) -> Response:
    service = visit.service
    with service.review_service.reading() as connection:
        sequence = sequence_of(connection, assessment_id)
        (entry,) = listing.listed(connection, before=sequence + 1, limit=1)
        values |= {"entry": entry, "item": service.review_service.item(connection, sequence)}
        try:
            assessment = assessment_at(connection, sequence)
        except ErasedError:
            return visit.page("erased.html", **values)
        is_waiting = entry.review and entry.review.state == WAITING
        group = (
            queue.entry(connection, entry.review.group, visit.view) if entry.review and is_waiting else None
        )
        in_force = next(reversed(values["item"].verdicts), None)
        covered = undoable(connection, in_force.id if in_force else -1).subquery()
        values["undoable"] = connection.scalar(select(func.count()).select_from(covered))
        seen = tip(connection)
    layout, needed, obstacle = lay_out(assessment, part), 0, ""
    if approving.is_signed_for(assessment):
        try:
            needed = people_needed(service.ledger, assessment, visit.token.name)
        except ConflictError as error:
            obstacle = str(error)
    return visit.page(
        "case.html",
        assessment=assessment,
        layout=layout,
        part=min(part, len(layout.parts)),
        group=group,
        position=visit.asked.at or (group and place_of(group)),
        seen=seen,
        needed=needed,
        obstacle=obstacle,
        lifetime=None if entry.kind.is_event else kinds.of(entry.kind).approval_lifetime,
        shadow=assessment.inputs.shadow or service.settings.shadow,
        would_suspend=is_a_miss(assessment),
        **values,
    )
