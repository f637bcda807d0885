"""Where events go: an address, signed as the Standard Webhooks specification has it, or a file."""

import hmac
import os
import secrets
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx2
import msgspec
from joserfc.jwk import OKPKey

from demur import __version__
from demur.core.assessment import Assessment
from demur.core.errors import ConfigurationError
from demur.core.output import JSON_FORMAT
from demur.files.network import is_loopback, is_private_channel, seconds_to_wait
from demur.files.writing import write_secret
from demur.gate.exports import receipts
from demur.server.review.outbox import Failure, OutboxEvent
from demur.server.review.types import Review
from demur.server.webhooks import decision_log
from demur.settings import Webhook

TIMEOUT_SECONDS = 15

_PREFIX = "whsec_"
_SHORTEST_SECRET = 24


class Endpoint:
    at_once = 8

    def __init__(self, name: str, webhook: Webhook, home: Path, receipt_key: OKPKey) -> None:
        self._receipt_key = receipt_key
        self._url = _address(name, webhook.url.get_secret_value())
        given = webhook.secret.get_secret_value() if webhook.secret else _own_secret(name, home)
        self._secret = _decoded(name, given)
        # Redirects are not followed, since they would let the receiver choose an address.
        self._client = httpx2.Client(
            timeout=TIMEOUT_SECONDS,
            headers={"Content-Type": "application/json", "User-Agent": f"demur/{__version__}"},
            trust_env=not is_loopback(self._url.host),
        )

    def body(self, event: OutboxEvent, assessment: Assessment, review: Review | None) -> bytes:
        heading = {"demur_event": JSON_FORMAT, "id": event.id, "type": event.type, "timestamp": event.time}
        data = {
            "assessment": assessment.to_dict(),
            "review": review and review.model_dump(),
            "receipt": receipts.make(assessment, self._receipt_key),
        }
        return msgspec.json.encode(heading | {"data": data})

    def send(self, messages: Sequence[tuple[str, bytes]]) -> list[Failure | None]:
        """Each message is an id and a body."""
        with ThreadPoolExecutor(self.at_once) as pool:
            return list(pool.map(lambda message: self._post(*message), messages))

    def close(self) -> None:
        self._client.close()

    def _post(self, name: str, body: bytes) -> Failure | None:
        now = int(time.time())
        signature = b64encode(hmac.digest(self._secret, f"{name}.{now}.".encode() + body, "sha256")).decode()
        headers = {"webhook-id": name, "webhook-timestamp": str(now), "webhook-signature": f"v1,{signature}"}
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as answer:
                length = answer.headers.get("content-length", "")
                if length.isdecimal() and len(length) < 5:  # Reading a short answer keeps the connection.
                    answer.read()
        except httpx2.HTTPError as error:
            return Failure(type(error).__name__)  # Its message may hold the address, and that a key.
        if answer.is_success:
            return None
        return Failure(
            f"HTTP {answer.status_code}", seconds_to_wait(answer.headers.get("retry-after", ""), 0)
        )


class LogFile:
    """JSON Lines. It is opened for each write, so that it can be rotated."""

    at_once = 200
    body = staticmethod(decision_log.line)

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        if failure := self._append(b""):
            raise ConfigurationError(f"cannot write the decision log {path}: {failure.problem}")

    def send(self, messages: Sequence[tuple[str, bytes]]) -> list[Failure | None]:
        return [self._append(b"".join(body + b"\n" for _, body in messages))] * len(messages)

    def close(self) -> None:
        pass

    def _append(self, lines: bytes) -> Failure | None:
        try:
            with open(self._path, "ab", opener=partial(os.open, mode=0o640)) as file:
                file.write(lines)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            return Failure(str(error.strerror))
        return None


def _address(name: str, text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(text.strip())
        if is_private_channel(str(url)):
            return url
    raise ConfigurationError(f"webhook {name}: its url must be https, or http on this machine")


def _own_secret(name: str, home: Path) -> str:
    path = home / "keys" / "webhooks" / f"{name}.secret"
    if not path.exists():
        write_secret(path, _PREFIX.encode() + b64encode(secrets.token_bytes(32)) + b"\n")
    return path.read_text("utf-8-sig", "replace")


def _decoded(name: str, secret: str) -> bytes:
    with suppress(ValueError):
        if len(key := b64decode(secret.strip().removeprefix(_PREFIX), validate=True)) >= _SHORTEST_SECRET:
            return key
    raise ConfigurationError(f"webhook {name}: its secret must be {_PREFIX} and 24 or more bytes in base64")
