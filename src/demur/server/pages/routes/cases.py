"""One case and its verdict; finding a case; and those lately decided."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from demur.core.assessment import Assessment
from demur.core.errors import ErasedError, NotFoundError
from demur.core.hearing import Outcome
from demur.ledger.stored import assessment_at, sequence_of
from demur.ledger.verdicts import Verdict
from demur.review import approving, listing, queue
from demur.review.terms import WAITING, ConflictError
from demur.server import schemas
from demur.server.access import TheService
from demur.server.pages.exhibits import lay_out
from demur.server.pages.guards import Analyst
from demur.server.pages.rendering import go_to, page
from demur.server.pages.routes import PAGE, News, Place, VerdictForm

router = APIRouter()


class _CaseForm(VerdictForm):
    seen: schemas.ReviewState = "waiting"
    """The state that the page showed. Nobody overrules a verdict that they have not seen."""
    through: schemas.Sequence | None = None
    """Set to decide the equal cases too."""


@router.get("/cases/{assessment_id}")
def show_case(
    request: Request,
    service: TheService,
    token: Analyst,
    assessment_id: str,
    place: Place,
    news: News,
    part: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    with service.desk.reading() as connection:
        sequence = sequence_of(connection, assessment_id)
        (entry,) = listing.listed(connection, before=sequence + 1, limit=1)
        try:
            assessment = assessment_at(connection, sequence)
        except ErasedError:
            return page(request, "erased.html", entry=entry, place=place, news=news)
        is_waiting = entry.review and entry.review.state == WAITING
        group = queue.group(connection, entry.review.group) if entry.review and is_waiting else None
    layout, kind = lay_out(assessment, part), assessment.hearing.case.kind
    lifetime = None if assessment.outcome is Outcome.PERMIT else approving.LIFETIME.get(kind)
    return page(
        request,
        "case.html",
        entry=entry,
        assessment=assessment,
        layout=layout,
        part=min(part, len(layout.parts)),
        group=group,
        approval_lifetime=lifetime,
        obstacle=_obstacle_to_approval(assessment, token.name) if lifetime else "",
        place=place,
        news=news,
    )


@router.post("/cases/{assessment_id}")
def decide(
    service: TheService, token: Analyst, assessment_id: str, place: Place, form: Annotated[_CaseForm, Form()]
) -> Response:
    given, earlier = form.given_by(token), service.desk.review(assessment_id)
    if earlier and earlier.state == WAITING and form.through is not None:
        return go_to(
            "/next", **place, count=service.desk.decide_group(earlier.group, given, through=form.through)
        )
    corrects = earlier is not None and earlier.state == form.seen != WAITING
    # Replacing an approval with another would release the call a second time.
    replace = corrects and not form.seen == given.verdict == Verdict.APPROVED
    service.desk.decide(assessment_id, given, replace=replace)
    stays = corrects or earlier is None
    return go_to(f"/cases/{assessment_id}" if stays else "/next", **place, after=assessment_id)


@router.get("/decided")
def show_decided(
    request: Request, service: TheService, start: Annotated[schemas.Position, Query()] = 0
) -> Response:
    with service.ledger.reading() as connection:
        found = listing.decided(connection, offset=start, limit=PAGE + 1)
    return page(request, "decided.html", entries=found[:PAGE], more=len(found) > PAGE, size=PAGE, start=start)


@router.get("/find")
def find(
    request: Request, service: TheService, name: Annotated[schemas.Text, Query(alias="id")] = ""
) -> Response:
    """By the assessment's id or, failing that, by the case's own, which an outsider may have chosen."""
    name = name.strip()
    with service.desk.reading() as connection:
        with suppress(NotFoundError):
            sequence_of(connection, name.lower())
            return go_to(f"/cases/{name.lower()}")
        found = listing.listed(connection, case_id=name, limit=PAGE + 1)
    if len(found) == 1:
        return go_to(f"/cases/{found[0].id}")
    status = 200 if found else 404
    return page(request, "found.html", status=status, name=name, entries=found[:PAGE], more=len(found) > PAGE)


def _obstacle_to_approval(assessment: Assessment, reviewer: str) -> str:
    try:
        approving.draft(assessment, reviewer)
    except ConflictError as error:
        return str(error)
    return ""
