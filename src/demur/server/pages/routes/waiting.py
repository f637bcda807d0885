"""The queue, and its groups of repeats."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import Field

from demur.core.errors import InputError, NotFoundError
from demur.server import schemas
from demur.server.access import TheService
from demur.server.errors import NotAllowedError
from demur.server.pages.evidence import differences
from demur.server.pages.guards import Analyst
from demur.server.pages.rendering import go_to, page
from demur.server.pages.routes import PAGE, News, Place, Refusal, VerdictForm, news_of
from demur.server.review import history, queue, tallies
from demur.server.review.selection import Selection
from demur.server.service import Service
from demur.server.tokens import Role

router = APIRouter()


class _GroupForm(VerdictForm):
    through: schemas.Sequence
    variety: Annotated[str, Field(pattern=r"^(all|\w{1,8}:[0-9a-f]{1,64})$")]


@router.get("/")
def show_queue(request: Request, service: TheService, place: Place, news: News) -> Response:
    with service.review_service.reading() as connection:
        found = queue.groups(
            connection, kind=place["kind"], reason=place["reason"], offset=place["at"], limit=PAGE + 1
        )
        waiting = tallies.waiting(connection)
    return page(
        request,
        "queue.html",
        groups=[(group, _path_of(group)) for group in found[:PAGE]],
        more=len(found) > PAGE,
        size=PAGE,
        waiting=waiting,
        suspensions=service.review_service.suspensions(),
        place=place,
        news=news,
    )


@router.get("/next")
def go_on(service: TheService, place: Place, news: News) -> Response:
    """To whatever now stands at this place in the queue."""
    with service.review_service.reading() as connection:
        found = queue.groups(
            connection, kind=place["kind"], reason=place["reason"], offset=place["at"], limit=1
        )
    return (
        go_to(_path_of(found[0]), **place, **news.query)
        if found
        else go_to("/", **place | {"at": 0}, **news.query)
    )


@router.get("/groups/{key}")
def show_group(
    request: Request,
    service: TheService,
    key: str,
    place: Place,
    news: News,
    start: Annotated[schemas.Position, Query()] = 0,
) -> Response:
    return _group_page(request, service, key, start, place=place, news=news)


@router.post("/groups/{key}")
def decide_group(
    request: Request,
    service: TheService,
    token: Analyst,
    key: str,
    place: Place,
    form: Annotated[_GroupForm, Form()],
) -> Response:
    selection = Selection(key, form.through, None if form.variety == "all" else form.variety, form.seen)
    try:
        return go_to(
            "/next", **place, **news_of(service.review_service.decide_group(selection, form.given_by(token)))
        )
    except InputError as error:
        refusal = Refusal.of(error, form)
    with service.ledger.reading() as connection:
        differing = selection.differing(connection, form.verdict)
    shown: dict[str, Any] = {
        "status": refusal.status,
        "refusal": refusal,
        "differing": differing,
        "place": place,
    }
    try:
        return _group_page(request, service, key, 0, chosen=form.variety, **shown)
    except NotFoundError:
        return page(request, "overtaken.html", **shown)


@router.post("/suspensions/{assessment_id}/lift")
def lift(service: TheService, token: Analyst, assessment_id: str) -> Response:
    if token.role is not Role.ADMINISTER:
        raise NotAllowedError("only an administrator can lift a suspension")
    service.review_service.lift_suspension(assessment_id, token.name)
    return go_to("/")


def _group_page(request: Request, service: Service, key: str, start: int, **values: Any) -> Response:
    with service.review_service.reading() as connection:
        group = queue.group(connection, key)
        if not group.kind.is_event:
            return go_to(_path_of(group), **values["place"])
        found = queue.varieties(connection, key, offset=start, limit=PAGE + 1)
        seen = history.tip(connection)
    shown = found[:PAGE]
    defaults: dict[str, Any] = {"refusal": None, "chosen": None}
    return page(
        request,
        "group.html",
        group=group,
        varieties=list(zip(shown, differences([each.example for each in shown]), strict=True)),
        more=len(found) > PAGE,
        size=PAGE,
        start=start,
        seen=seen,
        **defaults | values,
    )


def _path_of(group: queue.Group) -> str:
    """Actions and changes are grouped only when equal, so one of them shows them all."""
    varied = group.kind.is_event and group.waiting > 1
    return f"/groups/{group.key}" if varied else f"/cases/{group.worst_id}"
