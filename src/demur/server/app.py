"""The HTTP routes. An answer other than 200 holds no outcome, so it can never be taken for a permit."""

import json
import logging
from collections.abc import Mapping
from typing import Annotated

import anyio
from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from demur import __version__
from demur.changes.reader import MAX_CHANGE
from demur.core.case import Kind
from demur.core.errors import DemurError, InputError, LedgerError
from demur.readers.fields import MAX_RECORD
from demur.server.resident import NotAllowedError, ResidentGate
from demur.server.tokens import Token, Tokens

BODY_SECONDS = 30

_log = logging.getLogger("demur")
_bearer = HTTPBearer(auto_error=False)

_Path = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")]


class _Submission(BaseModel):
    # A misspelt parameter would have the record judged by other rules than the caller meant.
    model_config = ConfigDict(extra="forbid")

    kind: Kind | None = None
    profile: str | None = None
    project: _Path = ""
    protect: Annotated[list[_Path], Field(max_length=16)] = []


def create_app(gate: ResidentGate) -> FastAPI:
    app = FastAPI(title="demur", version=__version__, openapi_url=None)
    tokens = Tokens(gate.home)
    for kind in HTTPException, RequestValidationError, DemurError, Exception:
        app.add_exception_handler(kind, _explain)

    async def holder(given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> Token:
        token = tokens.authenticate(given.credentials) if given else None
        if token is None:
            problem = (
                "the token is unknown or revoked" if given else "send a token: Authorization: Bearer TOKEN"
            )
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        return token

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/v1/assessments")
    async def assess(
        request: Request, token: Annotated[Token, Depends(holder)], asked: Annotated[_Submission, Query()]
    ) -> Response:
        if asked.profile is None:
            if asked.project or asked.protect:
                raise HTTPException(400, "project and protect go with a profile")
            kind = asked.kind or gate.kind
            body = await _body(request, MAX_CHANGE if kind is Kind.CHANGE else MAX_RECORD)
            assessment = await run_in_threadpool(gate.assess, body, kind, token)
        else:
            if asked.profile not in gate.profiles:
                raise HTTPException(400, f"profile: there is only {', '.join(gate.profiles)}")
            if asked.kind not in (None, Kind.ACTION):
                raise HTTPException(400, "a profile reads actions, and no other kind")
            body, profile = await _body(request, MAX_RECORD), gate.profiles[asked.profile]
            assessment = await run_in_threadpool(
                gate.assess_event, body, profile, token, asked.project, asked.protect
            )
        return _json(200, assessment.to_dict())

    return app


async def _body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"the body is larger than the limit of {limit >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HTTPException(415, "send the body uncompressed")
    body = bytearray()
    try:
        with anyio.fail_after(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "the body did not arrive in time") from error
    return bytes(body)


async def _explain(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return _json(error.status_code, {"error": error.detail}, error.headers)
        case RequestValidationError():
            first = error.errors()[0]
            return _json(400, {"error": f"{first['loc'][1]}: {first['msg'].lower()}"})
        case NotAllowedError():
            return _json(403, {"error": str(error)})
        case InputError():
            return _json(422, {"error": str(error)})
        case DemurError():
            # The cause names the operator's files, which is not the caller's business.
            _log.error("%s", error)
            part = "the ledger" if isinstance(error, LedgerError) else "the gate's configuration"
            message = f"{part} cannot be used, so nothing was decided; see the gate's log"
            return _json(503, {"error": message}, {"Retry-After": "5"})
    return _json(500, {"error": "the gate failed, so nothing was decided; see its log"})


def _json(status: int, content: object, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
