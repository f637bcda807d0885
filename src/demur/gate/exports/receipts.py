"""Signed assessments, which can be checked far from the ledger that recorded them."""

from datetime import datetime
from typing import Any

import msgspec
from joserfc.jwk import OKPKey
from msgspec import Struct

from demur.core.assessment import Assessment
from demur.core.errors import InputError
from demur.files.records import decode_unless_newer
from demur.kinds.changes import fields
from demur.store import signing

FORMAT = 1
MAX_TOKEN = 1 << 20

_PURPOSE = "demur-receipt"
_MAX_PAYLOAD = 700_000  # In base64, still within MAX_TOKEN.
_ESSENTIALS = ("format", "assessment_id", "outcome", "status", "findings")


class Receipt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    time: datetime
    case_digest: str
    base: str = ""
    """With `head`, the commits of a change read from git."""
    head: str = ""
    assessment: dict[str, Any]
    abridged: bool = False
    """The assessment was too long to verify, so only its essentials are here."""


def make(assessment: Assessment, key: OKPKey) -> str:
    case = assessment.inputs.case
    base, head = ("".join(fields.values(case, field)) for field in (fields.BASE, fields.HEAD))
    whole, time = assessment.to_dict(), assessment.inputs.now
    receipt = Receipt(
        format=FORMAT, time=time, case_digest=case.digest, base=base, head=head, assessment=whole
    )
    payload = msgspec.json.encode(receipt)
    if len(payload) > _MAX_PAYLOAD:
        essentials = {name: whole[name] for name in _ESSENTIALS}
        payload = msgspec.json.encode(msgspec.structs.replace(receipt, assessment=essentials, abridged=True))
    return signing.sign(payload, key, _PURPOSE)


def read(token: str, key: OKPKey) -> Receipt:
    """The receipt in a token, if this key signed it."""
    payload, _ = signing.verify(token, [key], _PURPOSE)
    try:
        receipt = decode_unless_newer(payload, Receipt, FORMAT)
    except msgspec.DecodeError as error:
        raise InputError(f"not a receipt: {error}") from error
    if not all(name in receipt.assessment for name in _ESSENTIALS):
        raise InputError("not a receipt: it holds no assessment")
    return receipt
