"""Signed approvals: making, keeping, revoking and verifying them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import Annotated

import msgspec
from joserfc.jwk import OKPKey
from msgspec import Meta, Struct, field

from demur.core.approval import Approval, Scope
from demur.core.errors import InputError
from demur.files.records import FORMAT, decode_record, files_in, read_record, write_atomically
from demur.store import signing
from demur.store.approvals.keys import TrustedKey, key_id

PURPOSE = "demur-approval"
_Moment = Annotated[datetime, Meta(tz=True)]


class Grant(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A token's payload. It names no approver: the gate's own record of the key does."""

    format: int = FORMAT
    id: str = field(default_factory=lambda: f"apr-{token_hex(8)}")
    issued: _Moment = field(default_factory=lambda: datetime.now(UTC))
    scope: Scope
    not_before: _Moment | None = None
    not_after: _Moment
    reason: str = ""
    single_use: bool = False

    def sign(self, key: OKPKey) -> str:
        return signing.sign(msgspec.json.encode(self), key, PURPOSE)


class _Required(Struct):
    """Defaults help a signer. A payload without these would get a new id on every reading."""

    id: str
    issued: _Moment


class _Revocation(Struct, kw_only=True):
    format: int = FORMAT
    id: str
    revoked: datetime


class Verifier:
    def __init__(self, keys: Sequence[TrustedKey], restored: datetime | None = None) -> None:
        self._restored = restored
        self._trusted = {key.id: key for key in keys}
        self._public_keys = [key.public_key for key in keys]

    def verify(self, token: str) -> Approval:
        """The approval in a token, or an InputError that says why there is none."""
        payload, public_key = signing.verify(token, self._public_keys, PURPOSE)
        signer = key_id(public_key)
        key = self._trusted[signer]
        if key.revoked:
            raise InputError(f"its key, {signer}, was revoked")
        decode_record(payload, _Required)
        grant = decode_record(payload, Grant)
        if key.retired and grant.issued > key.retired:
            raise InputError(f"its key, {signer}, had been retired")
        if self._restored and grant.single_use and grant.issued < self._restored:
            raise InputError("it is for a single use, and the ledger has since been restored from a backup")
        return Approval(
            id=grant.id,
            source=f"key:{signer}",
            scope=grant.scope,
            not_before=grant.not_before,
            not_after=grant.not_after,
            approver=key.owner,
            reason=grant.reason,
            single_use=grant.single_use,
        )


class ApprovalStore:
    """The signed approvals and the revocations kept under demur's home."""

    def __init__(self, home: Path) -> None:
        self._tokens = home / "approvals"
        self._revocations = home / "revocations"

    def token_files(self) -> list[Path]:
        return files_in(self._tokens, ".jws")

    def revocation_files(self) -> list[Path]:
        return files_in(self._revocations, ".json")

    def add(self, grant: Grant, key: OKPKey) -> None:
        self.keep(grant.id, grant.sign(key))

    def keep(self, approval_id: str, token: str) -> None:
        write_atomically(self._tokens / f"{approval_id}.jws", f"{token}\n".encode())

    def token(self, approval_id: str) -> str | None:
        """None if it is not kept here, or cannot be read."""
        try:
            return (self._tokens / f"{approval_id}.jws").read_text("ascii", "replace").strip()
        except OSError:
            return None

    def holds(self, approval_id: str) -> bool:
        return any(path.stem == approval_id.casefold() for path in self.token_files())

    def revoke(self, approval_id: str) -> None:
        record = _Revocation(id=approval_id, revoked=datetime.now(UTC))
        write_atomically(self._revocation(approval_id), msgspec.json.encode(record))

    def is_revoked(self, approval_id: str) -> bool:
        return self._revocation(approval_id).exists()

    def revoked_ids(self) -> set[str]:
        """Case-folded, since people type ticket numbers either way."""
        return {read_record(path, _Revocation).id.casefold() for path in self.revocation_files()}

    def _revocation(self, approval_id: str) -> Path:
        return self._revocations / f"{sha256(approval_id.casefold().encode()).hexdigest()}.json"
