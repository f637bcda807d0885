"""Lets a caller repeat a request whose answer it never saw, and get that answer."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import NamedTuple, Self

import msgspec
from sqlalchemy import Connection, select

from demur.core.errors import InputError
from demur.store.ledger.service_schema import idempotency_keys

KEPT = timedelta(hours=24)


class Attempt(NamedTuple):
    key: str
    request: str

    @classmethod
    def of(cls, holder: str, key: str, target: str, body_digest: bytes) -> Self:
        """One token's keys say nothing about another's. Both parts are digests, so nothing sent is kept."""
        return cls(_digest(holder, key), _digest(holder, key, target, body_digest))

    def earlier_result(self, connection: Connection) -> str | None:
        row = connection.execute(select(idempotency_keys).where(idempotency_keys.c.key == self.key)).first()
        if row and row.request != self.request:
            raise InputError("this Idempotency-Key was used for another request")
        return row.result if row else None

    def remember(self, connection: Connection, result: str) -> None:
        row = self._asdict() | {"result": result, "time": datetime.now(UTC).isoformat()}
        connection.execute(idempotency_keys.insert(), row)


def forget_old(connection: Connection) -> None:
    cutoff = (datetime.now(UTC) - KEPT).isoformat()
    connection.execute(idempotency_keys.delete().where(idempotency_keys.c.time < cutoff))


def _digest(*parts: str | bytes) -> str:
    return sha256(msgspec.json.encode(parts)).hexdigest()
