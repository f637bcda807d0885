"""Puts the routes together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from demur import __version__
from demur.core.errors import DemurError
from demur.server import schemas
from demur.server.access import Authentication
from demur.server.answers import explain
from demur.server.meters import Meters, Timing
from demur.server.pages.site import add_pages
from demur.server.routes import assessments, batches, learning, operations, reviews
from demur.server.service import Service

MAX_FORM = 64 << 10
"""For every body but a case or a file of them."""


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.running():
            yield

    failure = {"model": schemas.Error, "description": "Nothing was decided or changed."}
    app = FastAPI(
        title="demur",
        summary="Models may object; only verified evidence and policy may permit.",
        version=__version__,
        openapi_url=None,
        lifespan=lifespan,
        max_body_size=MAX_FORM,
        responses={"4XX": failure, "503": failure},
        telemetry={
            "auto_configure": True,  # Spans leave only if the operator has set an OTEL_ endpoint.
            "logs": False,  # They would carry exceptions' messages, which may quote evidence.
            "metrics": False,
            "operation_spans": False,
            "exclude": lambda scope: not scope["path"].startswith("/v1/"),
        },
    )
    app.state.service, app.state.meters = service, Meters(service)
    for kind in HTTPException, RequestValidationError, DemurError, Exception:
        app.add_exception_handler(kind, explain)
    app.add_middleware(Authentication, tokens=service.tokens, quotas=service.quotas)
    app.add_middleware(Timing, meters=app.state.meters)
    for routes in operations, assessments, batches, reviews, learning:
        app.include_router(routes.router)
    add_pages(app)
    return app
