"""Who is calling the API, and whether their quota and their role allow it."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from demur.core.errors import DemurError, NotAllowedError
from demur.server.answers import explain
from demur.server.quotas import Quotas
from demur.server.service import Service
from demur.server.tokens import REVIEWING, Role, Token, Tokens


class Authentication:
    """Runs before routing, so that no route can forget it and no stranger's body is parsed."""

    def __init__(self, app: ASGIApp, tokens: Tokens, quotas: Quotas) -> None:
        self._app, self._tokens, self._quotas = app, tokens, quotas

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(("/v1/", "/metrics")):
            return await self._app(scope, receive, send)
        request = Request(scope)
        try:
            token = scope["demur.token"] = self._holder(request.headers.get("authorization", ""))
            account = self._quotas.admit(token.identity)
        except (HTTPException, DemurError) as error:
            return await (await explain(request, error))(scope, receive, send)

        async def counting() -> Message:
            message = await receive()
            account.size.use(len(message.get("body", b"")))
            return message

        try:
            return await self._app(scope, counting, send)
        finally:
            account.release()

    def _holder(self, header: str) -> Token:
        scheme, _, secret = header.partition(" ")
        given = scheme.lower() == "bearer" and secret.strip()
        if given and (token := self._tokens.authenticate(given)):
            return token
        problem = "the token is unknown or revoked" if given else "send a token: Authorization: Bearer TOKEN"
        raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})


class Roles(HTTPBearer):
    """A dependency that gives the caller's token, if it has one of these roles."""

    def __init__(self, *roles: Role) -> None:
        super().__init__(scheme_name="token", description="From `demur tokens new`.")
        self.roles = roles

    async def __call__(self, request: Request) -> Token:  # type: ignore[override]
        token: Token = request.scope["demur.token"]
        if token.role not in self.roles:
            raise NotAllowedError(
                f"this needs the role {' or '.join(self.roles)}, and the token has {token.role}"
            )
        return token


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


TheService = Annotated[Service, Depends(_service)]
Submitter = Annotated[Token, Depends(Roles(Role.SUBMIT))]
Reviewer = Annotated[Token, Depends(Roles(*REVIEWING))]
Administrator = Annotated[Token, Depends(Roles(Role.ADMINISTER))]
Party = Annotated[Token, Depends(Roles(Role.SUBMIT, *REVIEWING))]
"""A submitter sees only what it can name by an id that it was given."""
Watcher = Annotated[Token, Depends(Roles(Role.MONITOR, *REVIEWING))]
Anyone = Annotated[Token, Depends(Roles(*Role))]
