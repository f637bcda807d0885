"""Trading a reviewer's token for a session, and ending it."""

import re
import secrets
from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from demur.server.access import TheService
from demur.server.pages import guards, sessions
from demur.server.pages.guards import SESSION_COOKIE, SIGN_IN_COOKIE
from demur.server.pages.rendering import ROOT, go_to, link, page
from demur.server.tokens import REVIEWING

_OWN_PAGE = re.compile(rf"{ROOT}/(?!sign-)(\w+(/\w+)?)?(\?[\w=&%+.-]*)?", re.ASCII)

router = APIRouter()


@router.get("/sign-in")
def ask(request: Request) -> Response:
    return form(request, 200)


@router.post("/sign-in")
def sign_in(
    request: Request,
    service: TheService,
    sent: guards.SentCsrf,
    secret: Annotated[str, Form(alias="token", max_length=1000)] = "",
    then: Annotated[str, Form()] = "",
) -> Response:
    guards.check_form(request, request.cookies.get(SIGN_IN_COOKIE, ""), sent)
    if (token := service.tokens.authenticate(secret.strip())) is None:
        return form(request, 401, "that token is unknown or revoked", then)
    if token.role not in REVIEWING:
        return form(request, 403, f"that token has the role {token.role}, and only reviewers sign in", then)
    request.app.state.sessions.end(request.cookies.get(SESSION_COOKIE, ""))
    response = RedirectResponse(_destination(then), 303)
    session = request.app.state.sessions.start(token)
    guards.set_cookie(request, response, SESSION_COOKIE, session, sessions.LIFETIME)
    return response


@router.post("/sign-out")
def sign_out(request: Request, _: guards.Analyst) -> Response:
    request.app.state.sessions.end(request.cookies[SESSION_COOKIE])
    response = go_to("/sign-in")
    guards.set_cookie(request, response, SESSION_COOKIE, "", timedelta(0))
    return response


def form(request: Request, status: int, problem: str = "", then: str = "") -> Response:
    """It also stands in for any page that was asked for without a session, and then leads there."""
    if request.method == "GET":
        then = f"{request.url.path}?{request.url.query}".removesuffix("?")
    cookie = request.cookies.get(SIGN_IN_COOKIE) or secrets.token_urlsafe(32)
    response = page(
        request,
        "sign_in.html",
        status=status,
        problem=problem,
        then=_destination(then),
        csrf=guards.csrf_token(cookie),
        from_elsewhere=request.headers.get("sec-fetch-site") == "cross-site",
    )
    if status == 401:
        response.headers["WWW-Authenticate"] = "Cookie"
    guards.set_cookie(request, response, SIGN_IN_COOKIE, cookie, sessions.LIFETIME)
    return response


def _destination(asked: str) -> str:
    return asked if _OWN_PAGE.fullmatch(asked) else link("/")
