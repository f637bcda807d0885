"""Requests to one origin, paced and bounded. No error quotes a credential, a path or the server's text."""

import logging
import math
import ssl
import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.cookiejar import CookieJar, DefaultCookiePolicy
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

import httpx2

from demur.files.network import is_loopback, seconds_to_wait
from demur.siem.address import origin
from demur.siem.interface import RefusedError, SiemError
from demur.siem.replies import Json, parse

DEADLINE = 120.0
"""Seconds for one whole exchange, however slowly it trickles."""
MAX_REPLY = 64 << 20
PAUSES = (0.25, 1.0)
"""Seconds before each further try."""
LONGEST_WAIT = 10.0
"""A longer Retry-After ends the call, so that the caller can report it."""

_CONNECT_SECONDS = 10.0
_UNSTATED_WAIT = 5.0
_LONGEST_BAN = 24 * 3600.0
_PASSING = frozenset({500, 502, 503, 504})
_THREAD = "demur-siem-request"

# At DEBUG it lists each reply's headers, and a session cookie is as good as the credential.
logging.getLogger("httpcore2.http11").addFilter(lambda record: record.threadName != _THREAD)


class StatusError(SiemError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class OversizeError(SiemError):
    """A smaller page may fit."""


class _BrokenError(SiemError):
    """No whole reply came. The request may have been carried out."""


class Credential(Protocol):
    def header(self) -> str: ...

    def renew(self) -> bool:
        """Forget a token that was refused. False if there is no other to be had."""


@dataclass(frozen=True)
class Fixed:
    value: str = field(repr=False)

    def header(self) -> str:
        return self.value

    def renew(self) -> bool:
        return False


@dataclass(frozen=True)
class Link:
    """What every connector is made from."""

    address: httpx2.URL
    secret: str = field(repr=False)
    trust: ssl.SSLContext | bool
    stopping: threading.Event


class _Reply(NamedTuple):
    status: int
    retry_after: str
    content: bytes


class Api:
    def __init__(
        self,
        name: str,
        link: Link,
        credential: Credential | None,
        *,
        privilege: str = "",
        address_form: str = "",
        headers: Mapping[str, str] | None = None,
        per_minute: float = math.inf,
    ) -> None:
        self.name = name
        self._link, self._credential, self._privilege = link, credential, privilege
        self._address_form = address_form
        self._headers = {"Accept": "application/json", "User-Agent": "demur", **(headers or {})}
        self._interval = 60 / per_minute
        self._next_turn = self._banned_until = 0.0
        self._lock = threading.Lock()
        self._client: httpx2.Client | None = None

    def read(self, method: str, path: str, **request: Any) -> Json:
        """For what changes nothing, and so can be tried again."""
        return self._call(method, self._url(path), request, repeatable=True)

    def follow(self, link: object) -> Json:
        """A next page, whose address the server chose."""
        with suppress(httpx2.InvalidURL, ValueError):
            url = httpx2.URL(str(link))
            if origin(url) == origin(self._link.address) and not url.userinfo:
                return self._call("GET", url, {}, repeatable=True)
        raise SiemError(f"{self.name} put the next page at another address, so it was not asked for")

    def write(self, method: str, path: str, *, refusals: Collection[int] = (), **request: Any) -> Json:
        """Sent again only if it was turned away unread. `refusals` are statuses that concern one alert."""
        try:
            return self._call(method, self._url(path), request, repeatable=False)
        except StatusError as error:
            if error.status in refusals:
                raise RefusedError(f"{self.name} refused to change this alert ({error.status})") from None
            raise

    def wait(self, seconds: float) -> None:
        if self._link.stopping.wait(seconds):
            raise SiemError(f"demur is stopping, and no longer waits for {self.name}")

    def partial(self, sign: str) -> SiemError:
        return SiemError(f"{self.name} answered in part: {sign}")

    def disconnect(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client:
            client.close()

    def _url(self, path: str) -> httpx2.URL:
        return httpx2.URL(str(self._link.address).rstrip("/") + path)

    def _call(self, method: str, url: httpx2.URL, request: Json, *, repeatable: bool) -> Json:
        pauses, renewed = iter(PAUSES), False
        while True:
            try:
                return self._once(method, url, request)
            except (StatusError, _BrokenError) as error:
                status = error.status if isinstance(error, StatusError) else None
                if status == 401 and not renewed and self._credential and self._credential.renew():
                    renewed = True
                    continue
                passing = status == 429 or (repeatable and (status is None or status in _PASSING))
                if not passing or (pause := next(pauses, None)) is None:
                    raise
            self._check_ban()
            self.wait(pause)

    def _once(self, method: str, url: httpx2.URL, request: Json) -> Json:
        self._take_turn()
        headers = {"Authorization": self._credential.header()} if self._credential else {}
        status, retry_after, content = self._exchange(method, url, request | {"headers": headers})
        if status == 429 or (status == 503 and retry_after):
            self._banned_until = time.monotonic() + min(
                seconds_to_wait(retry_after, _UNSTATED_WAIT), _LONGEST_BAN
            )
        if status not in (200, 201):
            raise StatusError(f"{self.name} answered {status}: {self._cause(status)}", status)
        with suppress(ValueError):
            if isinstance(document := parse(content), dict):
                return document
        raise _BrokenError(
            f"{self.name}'s reply is cut short or is not JSON; check that --siem names its API"
        )

    def _cause(self, status: int) -> str:
        if 300 <= status < 400:
            return "a redirect, which is never followed; give --siem the API's own address"
        return {
            206: "only part of the result",
            401: "the credential is wrong or has expired; check DEMUR_SIEM_CREDENTIAL",
            403: f"the credential lacks a privilege; it needs {self._privilege or 'access'}",
            404: f"there is no such thing; --siem needs {self._address_form or 'the right address'}",
            429: "its rate limit is spent",
        }.get(status, "it is down or overloaded" if status >= 500 else "it did not accept the request")

    def _check_ban(self) -> None:
        if (left := self._banned_until - time.monotonic()) > LONGEST_WAIT:
            raise SiemError(f"{self.name} asked for a pause; nothing is sent for another {left:.0f} s")

    def _take_turn(self) -> None:
        self._check_ban()
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_turn, self._banned_until)
            self._next_turn = turn + self._interval
        self.wait(turn - now)

    def _exchange(self, method: str, url: httpx2.URL, request: Json) -> _Reply:
        """In a thread of its own, since a socket's time-out bounds each read and not their sum."""
        client, deadline = self._connected(), time.monotonic() + DEADLINE
        outcome: SimpleQueue[_Reply | Exception] = SimpleQueue()

        def run() -> None:
            try:
                outcome.put(self._receive(client, method, url, request))
            except Exception as error:
                outcome.put(error)

        threading.Thread(target=run, name=_THREAD, daemon=True).start()
        while time.monotonic() < deadline and not self._link.stopping.is_set():
            with suppress(Empty):
                if isinstance(result := outcome.get(timeout=0.05), Exception):
                    raise self._explained(result) from None
                return result
        self.disconnect()
        self.wait(0)
        raise self._explained(httpx2.ReadTimeout("past the deadline"))

    def _receive(self, client: httpx2.Client, method: str, url: httpx2.URL, request: Json) -> _Reply:
        content = bytearray()
        with client.stream(method, url, **request) as reply:
            for chunk in reply.iter_bytes():
                content += chunk
                if len(content) > MAX_REPLY:
                    raise OversizeError(f"{self.name}'s reply is over the limit of {MAX_REPLY >> 20} MiB")
            return _Reply(reply.status_code, reply.headers.get("Retry-After", ""), bytes(content))

    def _explained(self, error: Exception) -> SiemError:
        if isinstance(error, SiemError):
            return error
        if isinstance(error, httpx2.ConnectError) and "certificate" in str(error).lower():
            return SiemError(
                f"{self.name}'s certificate is not trusted, has expired or is for another name; "
                "give a private CA with --siem-ca"
            )
        if isinstance(error, httpx2.ConnectError) and "[SSL" in str(error):
            return _BrokenError(f"the TLS handshake with {self.name} failed; check that its port has https")
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return _BrokenError(f"{self.name} cannot be reached; check that it is up, and its address")
        if isinstance(error, httpx2.TimeoutException):
            return SiemError(f"{self.name} did not answer within {DEADLINE:g} s")
        return _BrokenError(f"the exchange with {self.name} broke off ({type(error).__name__})")

    def _connected(self) -> httpx2.Client:
        with self._lock:
            self._client = self._client or httpx2.Client(
                headers=self._headers,
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                verify=self._link.trust,
                timeout=httpx2.Timeout(DEADLINE, connect=_CONNECT_SECONDS),
                follow_redirects=False,
                trust_env=not is_loopback(self._link.address.host),  # A proxy could read plain HTTP.
            )
            return self._client


def segment(name: str) -> str:
    """One step of a path, whatever it holds."""
    quoted = quote(name, safe="", errors="replace")
    return quoted if quoted.strip(".") else quoted.replace(".", "%2E")
