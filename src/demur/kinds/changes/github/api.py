"""GitHub's REST API. The token goes to one origin only, and no error quotes it or the server's text."""

import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Self, TypeVar

import httpx2
import msgspec

from demur.core.errors import ConfigurationError, DemurError

DEFAULT_URL = "https://api.github.com"

_MAX_REPLY = 64 << 20
_MAX_PAGES = 100
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
_CAUSES = {
    401: "the token is wrong or has expired",
    403: "the token lacks a permission",
    404: "it does not exist, or the token cannot see it",
}

T = TypeVar("T")


class GitHubError(DemurError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class GitHubApi:
    """Requests are made within a `with` block. Paths are relative to the API's root, and already quoted."""

    def __init__(self, url: str, token: str, timeout: float) -> None:
        self._root, self._token, self._timeout = _root(url or DEFAULT_URL), token.strip(), timeout
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise ConfigurationError("set GITHUB_TOKEN to a token that can read the pull request")

    def __enter__(self) -> Self:
        self._http = httpx2.Client(
            base_url=self._root,
            headers={"Authorization": f"Bearer {self._token}", "X-GitHub-Api-Version": "2022-11-28"},
            timeout=self._timeout,
            follow_redirects=False,
            trust_env=self._root.scheme == "https",  # A proxy could read the token from plain HTTP.
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, path: str, shape: type[T]) -> T:
        return _decode(self._request("GET", path)[0], shape, path)

    def find(self, path: str, shape: type[T]) -> T | None:
        content = self.raw(path, "application/vnd.github+json")
        return None if content is None else _decode(content, shape, path)

    def raw(self, path: str, accept: str = "application/vnd.github.raw+json") -> bytes | None:
        """None if there is no such thing."""
        try:
            return self._request("GET", path, accept=accept)[0]
        except GitHubError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def each(self, path: str, shape: type[list[T]]) -> Iterator[T]:
        """The items of every page."""
        url = f"{path}?per_page=100"
        for _ in range(_MAX_PAGES):
            content, following = self._request("GET", path, url=url)
            yield from _decode(content, shape, path)
            if not following:
                return
            if not following.startswith(str(self._root)):
                raise GitHubError(f"{path}: the next page is outside GITHUB_API_URL, so it was not asked for")
            url = following
        raise GitHubError(f"{path}: more than {_MAX_PAGES} pages")

    def send(self, method: str, path: str, body: dict[str, str]) -> None:
        self._request(method, path, body=body)

    def _request(
        self,
        method: str,
        path: str,
        *,
        url: str = "",
        accept: str = "application/vnd.github+json",
        body: dict[str, str] | None = None,
    ) -> tuple[bytes, str]:
        """The reply's content, and the address of its next page."""
        deadline, content = time.monotonic() + self._timeout, bytearray()
        try:
            with self._http.stream(method, url or path, headers={"Accept": accept}, json=body) as reply:
                if not reply.is_success:
                    cause = f"{path}: GitHub answered {reply.status_code}: {_cause(reply)}"
                    raise GitHubError(cause, reply.status_code)
                for chunk in reply.iter_bytes():
                    content += chunk
                    if len(content) > _MAX_REPLY:
                        raise GitHubError(f"{path}: the reply is larger than {_MAX_REPLY >> 20} MiB")
                    if time.monotonic() > deadline:
                        raise httpx2.ReadTimeout("a trickle")
                return bytes(content), reply.links.get("next", {}).get("url", "")
        except httpx2.TimeoutException:
            raise GitHubError(f"{path}: GitHub did not answer within {self._timeout:g} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise GitHubError(f"{path}: cannot reach {self._root.host} ({type(error).__name__})") from None


def _root(url: str) -> httpx2.URL:
    problem = ConfigurationError("GITHUB_API_URL must be an https:// address with no credentials or query")
    try:
        root = httpx2.URL(url.strip().rstrip("/") + "/")
    except httpx2.InvalidURL:
        raise problem from None
    private = root.scheme == "https" or (root.scheme == "http" and root.host in _LOOPBACK)
    if not (private and root.host) or root.userinfo or root.query or root.fragment:
        raise problem
    return root


def _cause(reply: httpx2.Response) -> str:
    if reply.is_redirect:
        return "redirects are not followed; was the repository renamed?"
    spent = reply.headers.get("x-ratelimit-remaining") == "0" or "retry-after" in reply.headers
    if reply.status_code == HTTPStatus.TOO_MANY_REQUESTS or (reply.is_client_error and spent):
        return "the rate limit is spent"
    return _CAUSES.get(reply.status_code, "try again later" if reply.is_server_error else "it refused")


def _decode(content: bytes, shape: type[T], path: str) -> T:
    try:
        return msgspec.json.decode(content, type=shape)
    except (ValueError, RecursionError):
        raise GitHubError(f"{path}: the reply is not what GitHub documents") from None
