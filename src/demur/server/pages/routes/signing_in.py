"""Trading a reviewer's token, or the OpenID provider's word, for a session; and ending it."""

import re
import secrets
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote, unquote, urlsplit

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from demur.core.errors import DemurError, NotFoundError
from demur.server.access import TheService
from demur.server.answers import describe
from demur.server.pages import guards, sessions
from demur.server.pages.guards import SESSION_COOKIE, SIGN_IN_COOKIE
from demur.server.pages.rendering import ROOT, go_to, link, page
from demur.server.tokens import REVIEWING

if TYPE_CHECKING:
    from demur.server.pages.openid.provider import Provider

CALLBACK = "/sign-in/callback"
_OWN_PAGE = re.compile(rf"{ROOT}/(?!sign-)([\w-]+(/[\w:-]+)*)?(\?[!-~]*)?", re.ASCII)
_LONGEST_DESTINATION = 1000  # Escaped, it must fit in a cookie.
_FLOW_LIFETIME = timedelta(minutes=15)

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
    return _enter(request, request.app.state.sessions.start(token), then)


async def _require_provider(request: Request) -> None:
    if request.app.state.provider is None:
        raise NotFoundError("this gate has no OpenID provider; sign in with a token")


@router.get("/sign-in/openid", dependencies=[Depends(_require_provider)])
async def go_to_provider(request: Request, then: str = "") -> Response:
    """A link leads here, since the content policy would stop a form from being sent on to another site."""
    provider: Provider = request.app.state.provider
    flow = secrets.token_urlsafe(32)
    try:
        address, state = await provider.begin(flow)
    except DemurError as error:
        return form(request, *describe(error)[:2], then)
    response = RedirectResponse(address, 303)
    kept = f"{flow}.{quote(_destination(then), safe='')}"
    guards.set_cookie(request, response, _flow_cookie(state), kept, _FLOW_LIFETIME, CALLBACK)
    return response


@router.get(CALLBACK, dependencies=[Depends(_require_provider)])
async def come_back(request: Request, state: str = "") -> Response:
    provider: Provider = request.app.state.provider
    flow, _, then = unquote(request.cookies.get(_flow_cookie(state), "")).partition(".")
    try:
        identity = await provider.finish(flow, request.query_params)
        session = await run_in_threadpool(request.app.state.sessions.start_for_person, identity)
        response = await run_in_threadpool(_enter, request, session, then)
    except DemurError as error:
        response = form(request, *describe(error)[:2], then)
    if flow:
        guards.set_cookie(request, response, _flow_cookie(state), "", timedelta(0), CALLBACK)
    return response


@router.post("/sign-out")
def sign_out(request: Request, _: guards.Analyst) -> Response:
    request.app.state.sessions.end(request.cookies[SESSION_COOKIE])
    response = go_to("/sign-in")
    guards.set_cookie(request, response, SESSION_COOKIE, "", timedelta(0))
    return response


def form(request: Request, status: int, problem: str = "", then: str = "") -> Response:
    """It also stands in for any page that was asked for without a session, and then leads there."""
    then = _destination(then or _page_in_hand(request))
    cookie = request.cookies.get(SIGN_IN_COOKIE) or secrets.token_urlsafe(32)
    # In full, since the flow's cookie must be set at the address that the provider sends people back to.
    openid = f"{request.app.state.service.settings.public_url}{link('/sign-in/openid', then=then)}"
    response = page(
        request,
        "sign_in.html",
        status=status,
        problem=problem,
        then=then,
        csrf=guards.csrf_token(cookie),
        openid=request.app.state.provider and openid,
        comment=guards.typed_comment(request),
    )
    if status == 401:
        response.headers["WWW-Authenticate"] = "Cookie"
    guards.set_cookie(request, response, SIGN_IN_COOKIE, cookie, sessions.LIFETIME)
    return response


def out_of_date(request: Request, problem: str) -> Response:
    """For a form from before the analyst signed in again, in another tab."""
    then, comment = _destination(_page_in_hand(request)), guards.typed_comment(request)
    return page(request, "out_of_date.html", status=403, problem=problem, then=then, comment=comment)


def _enter(request: Request, session: str, then: str) -> Response:
    request.app.state.sessions.end(request.cookies.get(SESSION_COOKIE, ""))
    response = RedirectResponse(_destination(then), 303)
    guards.set_cookie(request, response, SESSION_COOKIE, session, sessions.LIFETIME)
    return response


def _flow_cookie(state: str) -> str:
    """One for each flow, so that several tabs can sign in at once."""
    return f"demur_flow_{re.sub('[^0-9a-f]', '', state[:16])}"


def _page_in_hand(request: Request) -> str:
    """A verdict is posted to its own page. Any other form's page is the one that it came from."""
    is_own = request.method == "GET" or "verdict" in getattr(request.state, "form", ())
    try:
        address = request.url if is_own else urlsplit(request.headers.get("referer", ""))
        return f"{address.path}?{address.query}".removesuffix("?")
    except ValueError:
        return ""


def _destination(asked: str) -> str:
    return asked if len(asked) <= _LONGEST_DESTINATION and _OWN_PAGE.fullmatch(asked) else link("/")
