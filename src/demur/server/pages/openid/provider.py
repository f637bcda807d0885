"""The authorization-code flow. It waits on no thread, so a provider that hangs holds up nothing else."""

import asyncio
import hmac
import logging
import math
import re
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httpx2
import msgspec
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import AsyncOAuth2Client
from authlib.oauth2.claims import ClaimsOption
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import ClaimError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from demur.core.errors import ConfigurationError, NotAllowedError, UnavailableError
from demur.files.network import is_private_channel
from demur.server.bodies import Capacity
from demur.server.pages.openid.admission import Admission, Claims, Identity
from demur.settings import Settings

PATIENCE_SECONDS = 10
_CLOCK_SKEW_SECONDS = 60
_DISCOVERY_SECONDS = 60
_LOG_SECONDS = 60
# Neither `none`, nor any whose key is a shared secret.
_ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
    "Ed25519",
]

_log = logging.getLogger("demur")
_Document = TypeVar("_Document")


class _Metadata(msgspec.Struct, frozen=True):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: tuple[str, ...] = ()


class Provider:
    """Nothing is asked of it until someone signs in.

    A flow is known by a secret that only the browser keeps. Its state, nonce and PKCE verifier all follow from
    that, so any server can finish it, and to start one stores nothing.
    """

    def __init__(self, settings: Settings, admission: Admission, redirect_uri: str) -> None:
        self._admission, self._redirect_uri = admission, redirect_uri
        self._secret = settings.oidc_client_secret
        self._scope = " ".join(dict.fromkeys(["openid", *settings.oidc_scopes]))
        try:
            ca = settings.oidc_ca
            self._tls = ssl.create_default_context(cafile=ca) if ca else httpx2.create_ssl_context()
        except OSError as error:
            raise ConfigurationError(
                f"setting oidc_ca: {ca} is not a readable file of PEM certificates"
            ) from error
        self._capacity = Capacity(requests=128, size=0)
        self._metadata: _Metadata | None = None
        self._discovered = self._logged = -math.inf

    async def begin(self, flow: str) -> tuple[str, str]:
        """Where to send the browser, and the state that it will come back with."""
        async with self._session() as (client, metadata):
            return client.create_authorization_url(
                metadata.authorization_endpoint,
                state=_derived(flow, "state"),
                nonce=_derived(flow, "nonce"),
                code_verifier=_derived(flow, "verifier"),
            )

    async def finish(self, flow: str, answer: Mapping[str, str]) -> Identity:
        """`answer` is the query that the browser came back with."""
        state = answer.get("state", "").encode(errors="replace")
        if not (flow and hmac.compare_digest(state, _derived(flow, "state").encode())):
            raise NotAllowedError("that sign-in is over, or did not start in this browser; sign in again")
        if answer.get("iss", self._admission.issuer) != self._admission.issuer:
            raise NotAllowedError("the answer came from another provider")
        if not answer.get("code"):
            raise NotAllowedError(f"the provider did not sign you in ({_error_code(answer.get('error'))})")
        async with self._session() as (client, metadata):
            tokens = await client.fetch_token(
                metadata.token_endpoint,
                grant_type="authorization_code",
                code=answer["code"],
                code_verifier=_derived(flow, "verifier"),
            )
            # Fetched every time, so a new key counts at once and a withdrawn one never does.
            keys = await self._fetch(metadata.jwks_uri, dict[str, Any])
            claims = self._verified(tokens, keys, _derived(flow, "nonce"))
            if self._admission.is_answered_by(claims) or not metadata.userinfo_endpoint:
                return self._admission.identity(claims)
            bearer = {"Authorization": f"Bearer {tokens['access_token']}"}
            userinfo = await self._fetch(metadata.userinfo_endpoint, dict[str, Any], bearer)
            if userinfo.get("sub") != claims["sub"]:
                raise NotAllowedError("the provider's user information is about someone else")
            return self._admission.identity(claims, userinfo)

    def _verified(self, tokens: Mapping[str, Any], keys: Any, nonce: str) -> Claims:
        registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        token = jwt.decode(tokens["id_token"], KeySet.import_key_set(keys), registry=registry)
        client_id = self._admission.client_id
        required: dict[str, ClaimsOption] = {
            "iss": {"essential": True, "value": self._admission.issuer},
            "aud": {"essential": True, "value": client_id},
            "sub": {"essential": True},
        }
        context = {"nonce": nonce, "client_id": client_id, "access_token": tokens["access_token"]}
        claims = CodeIDToken(token.claims, token.header, required, context)
        claims.validate(leeway=_CLOCK_SKEW_SECONDS)
        return claims

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[tuple[AsyncOAuth2Client, _Metadata]]:
        """No library's message is passed on, since it might quote a code or a token."""
        try:
            with self._capacity.taken("visitors"):
                async with asyncio.timeout(PATIENCE_SECONDS):
                    metadata = await self._discover()
                    async with self._client(metadata) as client:
                        yield client, metadata
        except JoseError as error:
            cause = f"{error.error}: {error.claim}" if isinstance(error, ClaimError) else error.error
            raise NotAllowedError(self._noted(f"the provider's ID token is not valid ({cause})")) from None
        except AuthlibBaseError as error:
            cause = _error_code(error.error)
            raise NotAllowedError(self._noted(f"the provider refused the sign-in ({cause})")) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, KeyError, TypeError) as error:
            raise self._unusable(_cause(error)) from None

    def _client(self, metadata: _Metadata) -> AsyncOAuth2Client:
        offered = metadata.token_endpoint_auth_methods_supported
        in_body = "client_secret_post" in offered and "client_secret_basic" not in offered
        method = "client_secret_post" if in_body else "client_secret_basic"
        return AsyncOAuth2Client(
            self._admission.client_id,
            self._secret and self._secret.get_secret_value(),
            token_endpoint_auth_method=method if self._secret else "none",
            scope=self._scope,
            redirect_uri=self._redirect_uri,
            code_challenge_method="S256",
            verify=self._tls,
            timeout=PATIENCE_SECONDS,
        )

    async def _discover(self) -> _Metadata:
        if self._metadata and time.monotonic() < self._discovered + _DISCOVERY_SECONDS:
            return self._metadata
        issuer = self._admission.issuer
        found = await self._fetch(f"{issuer.rstrip('/')}/.well-known/openid-configuration", _Metadata)
        if found.issuer != issuer:
            raise self._unusable(f"it calls itself {found.issuer[:200]!r}, which is not exactly oidc_issuer")
        endpoints = (
            found.authorization_endpoint,
            found.token_endpoint,
            found.jwks_uri,
            found.userinfo_endpoint,
        )
        if not all(map(is_private_channel, filter(None, endpoints))):
            raise self._unusable("it names an endpoint that is not HTTPS")
        self._metadata, self._discovered = found, time.monotonic()
        return found

    async def _fetch(
        self, url: str, kind: type[_Document], headers: Mapping[str, str] | None = None
    ) -> _Document:
        async with httpx2.AsyncClient(verify=self._tls, timeout=PATIENCE_SECONDS) as client:
            response = await client.get(url, headers=headers)
        return msgspec.json.decode(response.raise_for_status().content, type=kind)

    def _unusable(self, cause: str) -> UnavailableError:
        return UnavailableError(self._noted(f"the provider cannot be used: {cause}; tokens still work"))

    def _noted(self, problem: str) -> str:
        """A stranger can make a sign-in fail, and must not fill the log by it."""
        if time.monotonic() >= self._logged + _LOG_SECONDS:
            self._logged = time.monotonic()
            _log.warning("a sign-in failed: %s", problem)
        return problem


def _derived(flow: str, purpose: str) -> str:
    return hmac.new(flow.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()


def _error_code(sent: object) -> str:
    return sent if isinstance(sent, str) and re.fullmatch(r"[a-z_]{1,40}", sent) else "no reason given"


def _cause(error: Exception) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"it answered with status {error.response.status_code}"
    if isinstance(error, TimeoutError | httpx2.TimeoutException):
        return "it did not answer in time"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return "its certificate is not trusted (see oidc_ca)"
    if isinstance(error, httpx2.TransportError | OSError):
        return "it cannot be reached"
    return "its answer does not follow OpenID Connect"
