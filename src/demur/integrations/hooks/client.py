"""One request to `demur serve`. Importing `http.client` would take longer than the whole decision."""

import json
import re
import socket

from demur.core.errors import ConfigurationError, DemurError

_MAX_REPLY = 16 << 20
_URL = r"(https?)://(([a-z0-9._-]+)|\[([0-9a-f:]+)\])(?::([0-9]{1,5}))?(/[!$-;=@-~]*)?"


class Address:
    def __init__(self, url: str) -> None:
        parts = re.fullmatch(_URL, url.strip(), re.ASCII | re.IGNORECASE)
        if parts is None or int(parts[5] or 0) > 65535:
            raise ConfigurationError("the gate's address should look like http://127.0.0.1:8787")
        self.secure = parts[1].lower() == "https"
        self.host = (parts[3] or parts[4]).lower()
        self.port = int(parts[5] or (443 if self.secure else 80))
        self.authority = f"{parts[2]}:{self.port}"
        self.path = (parts[6] or "").rstrip("/")
        self.is_loopback = self.host in ("127.0.0.1", "::1", "localhost")
        if not (self.secure or self.is_loopback):
            raise ConfigurationError("a gate on another machine needs https, or its answers could be forged")


def post(address: Address, token: str, query: list[tuple[str, str]], body: bytes) -> dict[str, str]:
    """The assessment's JSON. The caller bounds the time taken."""
    if not (token and token.isascii() and token.isprintable()):
        raise ConfigurationError("the token is not one from `demur tokens new`")
    parameters = "&".join(f"{name}={_quoted(value)}" for name, value in query)
    # HTTP/1.0 rules out a chunked reply, even from a proxy.
    head = (
        f"POST {address.path}/v1/assessments?{parameters} HTTP/1.0\r\n"
        f"Host: {address.authority}\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    try:
        with _connect(address) as connection, connection.makefile("rb") as stream:
            connection.sendall(head.encode() + body)
            reply = stream.read(_MAX_REPLY)
    except OSError as error:
        raise DemurError(
            f"cannot reach the gate at {address.authority}: {error.strerror or error}"
        ) from error
    return _assessment(reply, address)


def _connect(address: Address) -> socket.socket:
    # As bytes, the name needs no IDNA codec loaded.
    connection = socket.create_connection((address.host.encode(), address.port))  # type: ignore[arg-type]
    if not address.secure:
        return connection
    import ssl

    return ssl.create_default_context().wrap_socket(connection, server_hostname=address.host)


def _assessment(reply: bytes, address: Address) -> dict[str, str]:
    head, _, body = reply.partition(b"\r\n\r\n")
    status = head[9:12].decode(errors="replace") if head.startswith(b"HTTP/1.") else "nothing readable"
    try:
        answer = json.loads(body)
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        answer = {}
    if status != "200" or answer.get("outcome") not in ("permit", "review", "deny"):
        raise DemurError(
            f"the gate at {address.authority} answered {status}: {answer.get('error', 'no decision')}"
        )
    if answer.get("format") != 1:
        raise DemurError(f"the gate at {address.authority} answers in another format; upgrade demur")
    return answer


def _quoted(value: str) -> str:
    raw = value.encode(errors="surrogateescape")
    return "".join(
        chr(byte) if bytes([byte]).isalnum() or byte in b"/._-" else f"%{byte:02X}" for byte in raw
    )
