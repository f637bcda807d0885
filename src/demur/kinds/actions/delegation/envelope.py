"""What a message holds, the gate's signature on it, and whether its chain still stands."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from pathlib import Path

import msgspec
from joserfc.jwk import OKPKey
from msgspec import Struct

from demur.core.assessment import Assessment
from demur.core.case import Case
from demur.core.decision import DecisionInputs, Outcome
from demur.core.errors import InputError
from demur.core.findings import Code, Finding
from demur.files.records import decode_record
from demur.kinds.actions import fields
from demur.store import signing
from demur.store.approvals.signed import ApprovalStore
from demur.store.ledger import Ledger, Transaction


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


def examine(inputs: DecisionInputs, transaction: Transaction, store: ApprovalStore) -> Iterator[Finding]:
    case = inputs.case
    if not (messages := case.system_values(fields.MESSAGE)):
        return
    for message in sorted(store.revoked_ids().intersection(messages)):
        yield Finding(Code.DELEGATION_REVOKED, f"message {message}")
    for expires in case.system_values(fields.EXPIRES):
        if inputs.now >= datetime.fromisoformat(expires):
            yield Finding(Code.DELEGATION_EXPIRED, f"it ended at {expires}")
    # Every earlier receipt counts as another's, even one under the same idempotency key.
    if transaction.spent_by_others(_nonces(case), ""):
        yield Finding(Code.DELEGATION_REPLAYED, f"message {messages[-1]}")


def commit(assessment: Assessment, transaction: Transaction) -> None:
    """A refusal spends nothing, so a thief cannot use up a message meant for another."""
    if assessment.outcome is Outcome.PERMIT:
        for nonce in _nonces(assessment.inputs.case):
            transaction.spend(nonce, assessment.id)


def _nonces(case: Case) -> list[str]:
    return [f"nonce:{nonce}" for nonce in case.system_values(fields.NONCE)]
