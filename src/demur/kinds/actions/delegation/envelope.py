"""What a message holds, and the gate's signature on it."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path

import msgspec
from joserfc.jwk import OKPKey
from msgspec import Struct

from demur.core.errors import InputError
from demur.files.records import decode_record
from demur.store import signing
from demur.store.ledger import Ledger


class Purpose(StrEnum):
    """Signed apart, so that a message is no use as a handle until its nonce has been spent."""

    MESSAGE = "demur-message"
    HANDLE = "demur-delegation"


class Link(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str
    sender: str
    recipient: str
    receipt: str = ""


class Envelope(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = 1
    chain: tuple[Link, ...]
    """Every message so far, ending with this one."""
    body: str
    principal: str
    request: str
    episode: str
    expires: datetime
    nonce: str
    rights: str
    """A Biscuit with one block for each link."""

    @property
    def senders(self) -> list[str]:
        return [link.sender for link in self.chain]


class ForgedError(InputError):
    """This gate did not sign the token, or not for this purpose."""


class Seal:
    """The gate's delegation key. It is read at each use, so deleting it voids every chain at once."""

    def __init__(self, home: Path) -> None:
        self._path = home / "keys" / "delegation.jwk"

    def ensure_key(self, ledger: Ledger) -> None:
        with ledger.transaction():
            signing.ensure_key(self._path)

    def key(self) -> OKPKey:
        return signing.read_key(self._path)

    def sign(self, envelope: Envelope, purpose: Purpose) -> str:
        return signing.sign(msgspec.json.encode(envelope), self.key(), purpose.value)

    def open(self, token: str, purpose: Purpose) -> Envelope:
        keys = [self.key()] if self._path.exists() else []
        try:
            payload, _ = signing.verify(token, keys, purpose.value)
        except InputError as error:
            raise ForgedError(str(error)) from error
        try:
            return decode_record(payload, Envelope)
        except InputError as error:
            raise InputError(f"cannot read the message: {error}") from error
