"""The queue, and its groups of repeats."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Response
from pydantic import Field
from sqlalchemy import Connection

from demur.core.errors import InputError, NotAllowedError, NotFoundError
from demur.server import schemas
from demur.server.access import TheService
from demur.server.pages.evidence import differences
from demur.server.pages.guards import Analyst
from demur.server.pages.rendering import PAGE, go_to
from demur.server.pages.routes import News, Refusal, TheVisit, VerdictForm, Visit, news_of
from demur.server.review import queue, tallies
from demur.server.review.selection import Selection
from demur.server.tokens import Role
from demur.store.ledger.stored import tip

router = APIRouter()


class _GroupForm(VerdictForm):
    through: schemas.Sequence
    variety: Annotated[str, Field(pattern=r"^(all|\w{1,8}:[0-9a-f]{1,64})$")]


@router.get("/")
def show_queue(visit: TheVisit, news: News) -> Response:
    with visit.service.review_service.reading() as connection:
        found, waiting = _groups_from(visit, connection, PAGE + 1), tallies.waiting(connection)
    return visit.page(
        "queue.html",
        groups=[(group, _path_of(group)) for group in found[:PAGE]],
        more=len(found) > PAGE,
        waiting=waiting,
        suspensions=visit.service.review_service.suspensions(),
        news=news,
    )


@router.get("/next")
def go_on(visit: TheVisit, news: News) -> Response:
    """To whatever now stands at this place in the queue."""
    with visit.service.review_service.reading() as connection:
        found = _groups_from(visit, connection, 1)
    return visit.go_to(_path_of(found[0]), **news.query) if found else visit.go_to("/", at=0, **news.query)


@router.get("/groups/{key}")
def show_group(
    visit: TheVisit, key: str, news: News, start: Annotated[schemas.Position, Query()] = 0
) -> Response:
    return _group_page(visit, key, start, chosen=None, news=news)


@router.post("/groups/{key}")
def decide_group(visit: TheVisit, key: str, form: Annotated[_GroupForm, Form()]) -> Response:
    selection = Selection(key, form.through, None if form.variety == "all" else form.variety, form.seen)
    try:
        result = visit.service.review_service.decide_group(selection, form.given_by(visit.token))
        return visit.go_to("/next", **news_of(result))
    except InputError as error:
        refusal = Refusal.of(error, form)
    with visit.service.ledger.reading() as connection:
        differing = selection.differing(connection, form.verdict)
    try:
        return _group_page(visit, key, 0, chosen=form.variety, refusal=refusal, differing=differing)
    except NotFoundError:
        return visit.page("overtaken.html", refusal, differing=differing)


@router.post("/suspensions/{assessment_id}/lift")
def lift(service: TheService, token: Analyst, assessment_id: str) -> Response:
    if token.role is not Role.ADMINISTER:
        raise NotAllowedError("only an administrator can lift a suspension")
    service.review_service.lift_suspension(assessment_id, token.name)
    return go_to("/")


def _groups_from(visit: Visit, connection: Connection, limit: int) -> list[queue.Group]:
    return queue.groups(connection, kind=visit.kind, reason=visit.reason, offset=visit.at, limit=limit)


def _group_page(visit: Visit, key: str, start: int, **values: Any) -> Response:
    with visit.service.review_service.reading() as connection:
        group = queue.group(connection, key)
        if not group.kind.is_event:
            return visit.go_to(_path_of(group))
        found = queue.varieties(connection, key, offset=start, limit=PAGE + 1)
        seen = tip(connection)
    shown = found[:PAGE]
    return visit.page(
        "group.html",
        group=group,
        varieties=list(zip(shown, differences([each.example for each in shown]), strict=True)),
        more=len(found) > PAGE,
        start=start,
        seen=seen,
        **values,
    )


def _path_of(group: queue.Group) -> str:
    """Actions and changes are grouped only when equal, so one of them shows them all."""
    varied = group.kind.is_event and group.waiting > 1
    return f"/groups/{group.key}" if varied else f"/cases/{group.worst_id}"
