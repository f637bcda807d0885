"""The queue, and its entries."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Response
from pydantic import Field
from sqlalchemy import Connection

from demur.core.errors import InputError, NotAllowedError, NotFoundError
from demur.server import schemas
from demur.server.access import TheService
from demur.server.pages.evidence import differences, gist
from demur.server.pages.guards import Analyst
from demur.server.pages.rendering import PAGE, go_to
from demur.server.pages.routes import News, Refusal, TheVisit, VerdictForm, Visit, news_of, path_of, place_of
from demur.server.review import parts, queue, tallies
from demur.server.review.selection import Selection
from demur.server.review.timeline import timeline
from demur.server.tokens import Role
from demur.store.ledger.stored import each_assessment, tip

router = APIRouter()

Start = Annotated[schemas.Position, Query()]
Within = Annotated[schemas.PartId | None, Query()]


class _GroupForm(VerdictForm):
    through: schemas.Sequence
    variety: Annotated[str, Field(pattern=r"^(all|\w{1,8}:[0-9a-f]{0,64})$")]


@router.get("/")
def show_queue(visit: TheVisit, news: News) -> Response:
    with visit.service.review_service.reading() as connection:
        totals, waiting = queue.totals(connection, visit.view), tallies.waiting(connection)
        pages = max(1, -(-totals.entries // PAGE))
        number = min(visit.asked.page, pages)  # A verdict may have emptied the last.
        found = queue.listed(connection, visit.view, offset=(number - 1) * PAGE, limit=PAGE)
    return visit.page(
        "queue.html",
        entries=[(each, path_of(each), place_of(each)) for each in found],
        totals=totals,
        number=number,
        pages=pages,
        waiting=waiting,
        suspensions=visit.service.review_service.suspensions(),
        news=news,
    )


@router.get("/next")
def go_on(visit: TheVisit, news: News, back: bool = False) -> Response:
    """To the entry after this place in the queue, or before it."""
    with visit.service.review_service.reading() as connection:
        found = queue.beside(connection, visit.view, visit.position, back=back)
    if found is None:
        return visit.go_to("/", at=None, **news.query)
    return visit.go_to(path_of(found), at=place_of(found), **news.query)


@router.get("/groups/{key}")
def show_group(visit: TheVisit, key: str, news: News, within: Within = None, start: Start = 0) -> Response:
    with visit.service.review_service.reading() as connection:
        entry = queue.entry(connection, key)
    if not entry.kind.is_event:
        return visit.go_to(f"/cases/{entry.worst_id}", **news.query)
    return _incident_page(visit, key, within or "", start, chosen=None, news=news)


@router.post("/groups/{key}")
def decide_group(
    visit: TheVisit, key: str, form: Annotated[_GroupForm, Form()], within: Within = None, start: Start = 0
) -> Response:
    only = within if form.variety == "all" else form.variety
    selection = Selection(key, form.through, only, form.seen, visit.view)
    try:
        result = visit.service.review_service.decide_group(selection, form.given_by(visit.token))
        return visit.go_on_from(key, news_of(result), within, start)
    except InputError as error:
        refusal = Refusal.of(error, form)
    with visit.service.ledger.reading() as connection:
        differing = selection.differing(connection, form.verdict)
    try:
        return _incident_page(
            visit, key, within or "", start, refusal, chosen=form.variety, differing=differing
        )
    except NotFoundError:
        return visit.page("overtaken.html", refusal, differing=differing)


@router.post("/suspensions/{assessment_id}/lift")
def lift(service: TheService, token: Analyst, assessment_id: str) -> Response:
    if token.role is not Role.ADMINISTER:
        raise NotAllowedError("only an administrator can lift a suspension")
    service.review_service.lift_suspension(assessment_id, token.name)
    return go_to("/")


def _incident_page(
    visit: Visit, key: str, within: str, start: int, refusal: Refusal | None = None, **values: Any
) -> Response:
    with visit.service.review_service.reading() as connection:
        entry = queue.entry(connection, key, visit.view)
        if refusal and not entry.matching:
            raise NotFoundError("no case of that group is waiting")
        in_scope = parts.count(connection, entry.key, visit.view, within) if within else entry.matching
        if not in_scope:  # That rule has been decided.
            within, start, in_scope = "", 0, entry.matching
        by_rule = not within and parts.has_several_rules(connection, entry.key, visit.view)
        found = _parts(connection, entry.key, visit, within, start, by_rule=by_rule)
        if start and not found.shown:
            found = _parts(connection, entry.key, visit, within, start := 0, by_rule=by_rule)
        events = timeline(connection, entry, visit.service.review_service.window)
        seen = tip(connection)
        worst = dict(each_assessment(connection, [entry.position.worst])).get(entry.position.worst)
    examples = [each.example for each in found.shown]
    apart = list(map(gist, examples)) if by_rule else differences(examples)
    return visit.page(
        "incident.html",
        refusal,
        incident=entry._replace(worst=worst),
        merged=entry.key != key,
        position=visit.asked.at or place_of(entry),
        shown=list(zip(found.shown, apart, strict=True)),
        total=found.total,
        by_rule=by_rule,
        in_scope=in_scope,
        within=within,
        start=start,
        timeline=events,
        seen=seen,
        **values,
    )


def _parts(
    connection: Connection, key: str, visit: Visit, within: str, start: int, *, by_rule: bool
) -> parts.Parts:
    if by_rule:
        return parts.rules(connection, key, visit.view, offset=start, limit=PAGE)
    return parts.varieties(connection, key, visit.view, within, offset=start, limit=PAGE)
