"""Which permits people check.

The seed is chosen after the permits are in the chain, so nobody who submits a case can know its fate. It is
then recorded, so anybody can repeat the draw.
"""

import secrets
from hashlib import sha256
from typing import Self

from msgspec import Struct
from sqlalchemy import Connection

from demur.store.ledger.notes import Notes


class Draw(Struct, frozen=True):
    first: int
    last: int
    """With `first`, the entries whose permits took part."""
    rate: float
    seed: str

    @classmethod
    def over(cls, first: int, last: int, rate: float) -> Self:
        return cls(first, last, rate, secrets.token_hex(16))

    def picks(self, assessment_id: str) -> bool:
        ticket = sha256(f"{self.seed}\n{assessment_id}".encode()).digest()
        return int.from_bytes(ticket[:8]) < self.rate * 2**64


DRAWS = Notes("audits", Draw)


def chance(connection: Connection, configured: float | None, permits: int) -> float:
    """Of each of the next `permits` to be drawn."""
    return 0.02 if configured is None else configured
