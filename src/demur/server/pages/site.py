"""Puts the pages together as an application of their own, with its own credentials, errors and headers."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from fastapi import Depends, FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

from demur.core.errors import missing_extra
from demur.server.answers import FAILURES, describe
from demur.server.pages import guards
from demur.server.pages.openid.admission import Admission
from demur.server.pages.rendering import ROOT, go_to, link, page
from demur.server.pages.routes import cases, overview, signing_in, waiting
from demur.server.pages.sessions import Sessions
from demur.settings import Settings

if TYPE_CHECKING:
    from demur.server.pages.openid.provider import Provider


def add_pages(app: FastAPI) -> None:
    service = app.state.service
    site = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        max_body_size=app.router.max_body_size,
        telemetry={"exclude": lambda _: True},
    )
    admission = Admission.of(service.settings)
    site.state.service, site.state.sessions = service, Sessions(service.gate.home, service.tokens, admission)
    site.state.provider = admission and _provider(service.settings, admission)
    for kind in FAILURES:
        site.add_exception_handler(kind, _error_page)
    site.include_router(signing_in.router)
    for routes in waiting, cases, overview:
        site.include_router(routes.router, dependencies=[Depends(guards.signed_in)])
    site.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for path in "/", ROOT:
        app.add_route(path, lambda _: go_to("/"), include_in_schema=False)
    app.mount(ROOT, guards.ProtectiveHeaders(site), name="pages")


def _provider(settings: Settings, admission: Admission) -> "Provider":
    if not find_spec("authlib"):
        raise missing_extra("sign-in by OpenID Connect", "server")
    from demur.server.pages.openid.provider import Provider

    return Provider(settings, admission, f"{settings.public_url}{link(signing_in.CALLBACK)}")


def _error_page(request: Request, error: Exception) -> Response:
    status, message, headers = describe(error)
    if status == 401:
        return signing_in.form(request, status, message)
    if isinstance(error, guards.OutOfDateError):
        return signing_in.out_of_date(request, message)
    response = page(request, "error.html", status=status, message=message)
    response.headers.update(headers)
    return response
