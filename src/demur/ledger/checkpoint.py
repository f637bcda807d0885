"""Signed statements of where the chain stood, to be kept out of reach of whoever can write the ledger."""

from datetime import datetime

import msgspec
from joserfc.jwk import OKPKey
from msgspec import Struct

from demur import signing
from demur.core.errors import InputError

FORMAT = 1
_PURPOSE = "demur-checkpoint"


class _Versioned(Struct, frozen=True):
    format: int = FORMAT


class Checkpoint(_Versioned, frozen=True, kw_only=True):
    ledger: str
    """The ledger's identity."""
    entries: int
    hash: str
    """The hash of the last entry."""
    time: datetime


def sign(checkpoint: Checkpoint, key: OKPKey) -> str:
    return signing.sign(msgspec.json.encode(checkpoint), key, _PURPOSE)


def read(token: str, key: OKPKey) -> Checkpoint:
    """The checkpoint in a token, if this key signed it."""
    try:
        payload, _ = signing.verify(token, [key], _PURPOSE)
        version = msgspec.json.decode(payload, type=_Versioned).format
        if version > FORMAT:
            raise InputError(f"it has format {version}, from a newer demur; upgrade demur to read it")
        return msgspec.json.decode(payload, type=Checkpoint)
    except (InputError, msgspec.DecodeError) as error:
        raise InputError(f"cannot use the checkpoint: {error}") from error
