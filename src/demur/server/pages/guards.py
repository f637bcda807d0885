"""Who is at the browser, whether a form is really theirs, and what a page may load."""

import hmac
from datetime import timedelta
from typing import Annotated

from fastapi import Depends, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from demur.core.errors import NotAllowedError
from demur.server.pages.rendering import ROOT
from demur.server.tokens import Token

SESSION_COOKIE = "demur_session"
SIGN_IN_COOKIE = "demur_sign_in"
"""Guards the sign-in form, which has no session yet."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With none at all, browsers would send `Origin: null`.
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class OutOfDateError(NotAllowedError):
    """The form was made for another session."""


class ProtectiveHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await self.app(scope, receive, with_headers)


async def _sent_csrf(request: Request) -> str:
    request.state.form = await request.form(max_files=0) if request.method == "POST" else {}
    sent = request.state.form.get("csrf")
    return sent if isinstance(sent, str) else ""


SentCsrf = Annotated[str, Depends(_sent_csrf)]


def signed_in(request: Request, sent: SentCsrf) -> Token:
    """Who holds the session. No form gets past this without the session's CSRF token."""
    secret = request.cookies.get(SESSION_COOKIE, "")
    token: Token | None = request.app.state.sessions.holder(secret)
    if token is None:
        ended = "your session has ended" if secret else ""
        raise HTTPException(401, "you were not signed in, so nothing was changed" if sent else ended)
    request.state.token, request.state.csrf = token, csrf_token(secret)
    if request.method == "POST":
        check_form(request, secret, sent)
    return token


Analyst = Annotated[Token, Depends(signed_in)]


def csrf_token(cookie: str) -> str:
    return hmac.new(cookie.encode(), b"csrf", "sha256").hexdigest()


def check_form(request: Request, cookie: str, sent: str) -> None:
    if not _same_origin(request):
        raise NotAllowedError("the form came from another site, so nothing was changed")
    if not (cookie and hmac.compare_digest(sent.encode(errors="replace"), csrf_token(cookie).encode())):
        raise OutOfDateError("the form is out of date, so nothing was changed; load its page again")


def typed_comment(request: Request) -> str:
    """From a form that was turned away. Another site cannot put words in an analyst's mouth this way."""
    comment = getattr(request.state, "form", {}).get("comment")
    return comment if isinstance(comment, str) and _same_origin(request) else ""


def set_cookie(
    request: Request, response: Response, name: str, value: str, lifetime: timedelta, path: str = ""
) -> None:
    """Lax, so that it comes along from the provider or from a link in the SIEM. No GET records anything."""
    # Believing a false claim of HTTPS could only cost the claimant their own cookie.
    signs = [request.url.scheme, request.headers.get("x-forwarded-proto"), request.headers.get("origin")]
    if request.url.path.startswith(f"{ROOT}/sign-in/"):  # Only ever reached at the public address.
        signs.append(request.app.state.service.settings.public_url)
    secure = any(sign and sign.lower().startswith("https") for sign in signs)
    seconds = int(lifetime.total_seconds())
    response.set_cookie(name, value, seconds, path=ROOT + path, secure=secure, httponly=True, samesite="lax")


def _same_origin(request: Request) -> bool:
    """The browser's own word comes first, since a proxy may have rewritten Host."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    origin = request.headers.get("origin")
    if origin is None or origin == request.app.state.service.settings.public_url:
        return True
    return origin.partition("://")[2] == request.headers.get("host")
