"""Deciding one case inline, and fetching what was decided."""

import io
from collections.abc import Callable, Coroutine
from functools import lru_cache, partial
from hashlib import sha256
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import Field, ValidationError
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException

from demur import kinds
from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import Outcome
from demur.core.errors import InputError
from demur.core.kind import Kind
from demur.files.reading.documents import Unreadable
from demur.gate.exports import receipts
from demur.server import bodies, schemas
from demur.server.access import Party, Reviewer, Roles, TheService
from demur.server.idempotency import Attempt
from demur.server.metrics import describe_span
from demur.server.review.listing import listed
from demur.server.review.search import Search
from demur.server.review.types import Reason, ReviewState
from demur.server.routes import RECORD_BODY, Submission, idempotency_key_of, parameters_of
from demur.server.server_gate import ServerGate
from demur.server.service import Service
from demur.server.tokens import Role, Token
from demur.store.ledger.stored import assessment_at, sequence_of

router = APIRouter(prefix="/v1/assessments", tags=["assessments"])


class _Inline(Submission):
    profile: str | None = None
    project: schemas.Text = ""
    protect: list[schemas.Text] = Field([], max_length=16)


class _Filter(schemas.StrictSearch):
    kind: Kind | None = None
    outcome: Outcome | None = None
    reason: Reason | None = None
    state: ReviewState | None = None
    case_id: schemas.Text | None = None
    before: schemas.Sequence | None = None
    limit: schemas.Limit = 50


_SUBMITTER = Roles(Role.SUBMIT)
_DESCRIPTION: dict[str, Any] = RECORD_BODY | {
    "security": [{_SUBMITTER.scheme_name: []}],
    "parameters": [*RECORD_BODY["parameters"], *parameters_of(_Inline)],
}


class _PlainRoute(APIRoute):
    """FastAPI's handling of parameters costs half as much as a decision, so this route reads its own."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


async def assess(request: Request) -> Response:
    """Decide one case and record the decision. A `review` or a `deny` also has the status 200."""
    token, asked = await _SUBMITTER(request), _asked(request.scope["query_string"])
    key = idempotency_key_of(request)
    service: Service = request.app.state.service
    kind = _kind_of(asked, service.gate)
    limit = kinds.of(kind).max_size
    bodies.check_headers(request, limit)
    with service.inline.taken(token.identity) as take_room:
        body = await bodies.receive(request, limit, take_room)
        attempt = None
        if key:
            attempt = Attempt.of(token.identity, key, asked.model_dump_json(), sha256(body).digest())
        read = partial(_case, service.gate, body, kind, asked, token, limit)
        assessment = await service.intakes[asked.profile or kind].assess(token.identity, read, attempt)
    describe_span(assessment)
    return Response(assessment.encoded(), media_type="application/json")


router.add_api_route(
    "",
    assess,
    methods=["POST"],
    route_class_override=_PlainRoute,
    response_model=schemas.Assessment,
    openapi_extra=_DESCRIPTION,
    max_body_size=2**63,  # The limit depends on the kind, so `bodies` applies it.
)


@router.get("")
def list_assessments(
    service: TheService, _: Reviewer, asked: Annotated[_Filter, Query()]
) -> schemas.AssessmentPage:
    """Newest first, each with where its review stands. A search finds only those that were queued."""
    with service.review_service.reading() as connection:
        found = listed(connection, search=asked, **asked.model_dump(exclude={*Search.model_fields}))
    following = found[-1].sequence if len(found) == asked.limit else None
    return schemas.AssessmentPage(items=[schemas.Listed.of(each) for each in found], next=following)


@router.get("/{assessment_id}")
def fetch(service: TheService, _: Party, assessment_id: str) -> schemas.Assessment:
    """The assessment as it was first answered."""
    return schemas.Assessment.of(_recorded(service, assessment_id))


@router.get("/{assessment_id}/receipt")
def receipt(service: TheService, _: Party, assessment_id: str) -> schemas.Receipt:
    """The assessment, signed by the ledger's key, to be verified anywhere."""
    return schemas.Receipt(receipt=receipts.make(_recorded(service, assessment_id), service.ledger_key))


@lru_cache(maxsize=64)
def _asked(query: bytes) -> _Inline:
    given = QueryParams(query)
    try:
        return _Inline.model_validate({**given, "protect": given.getlist("protect")})
    except ValidationError as error:
        first = error.errors()[0]
        raise HTTPException(400, f"{first['loc'][0]}: {first['msg'].lower()}") from error


def _recorded(service: Service, assessment_id: str) -> Assessment:
    with service.ledger.reading() as connection:
        return assessment_at(connection, sequence_of(connection, assessment_id))


def _kind_of(asked: _Inline, gate: ServerGate) -> Kind:
    if asked.profile is None:
        if asked.project or asked.protect:
            raise HTTPException(400, "project and protect go with a profile")
        return asked.kind or gate.kind
    if asked.profile not in gate.profiles:
        raise HTTPException(400, f"profile: there is only {', '.join(gate.profiles)}")
    kind = gate.profiles[asked.profile].pipeline.settings.kind
    if asked.kind not in (None, kind) or asked.filename:
        raise HTTPException(400, "a profile reads actions, and no other kind or file")
    return kind


def _case(gate: ServerGate, body: bytes, kind: Kind, asked: _Inline, token: Token, limit: int) -> Case:
    if asked.profile is not None:
        return gate.event_case(body, asked.profile, token, asked.project, asked.protect)
    if not asked.filename:
        return gate.case(body, kind, token)
    with bodies.as_file(io.BytesIO(body), asked.filename, limit) as path:
        found = [each for each in gate.read(path, kind, token) if isinstance(each, Case | Unreadable)]
    if len(found) != 1:
        raise InputError(f"expected one record, found {len(found)}; several go to /v1/batches")
    if isinstance(found[0], Unreadable):
        raise InputError(found[0].problem)
    return found[0]
