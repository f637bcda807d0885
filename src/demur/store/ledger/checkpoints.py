"""Signed statements of where the chain stood, to be kept out of reach of whoever can write the ledger."""

from datetime import UTC, datetime
from pathlib import Path

import msgspec
from joserfc.jwk import OKPKey

from demur.core.errors import ConfigurationError, InputError, LedgerError
from demur.files.home import LEDGER_KEY
from demur.files.records import decode_unless_newer
from demur.store import signing
from demur.store.ledger.ledger import Ledger
from demur.store.ledger.verification import Checkpoint

FORMAT = 1
_PURPOSE = "demur-checkpoint"


def own_key(ledger: Ledger, home: Path) -> OKPKey:
    """The ledger's signing key, made on first use."""
    path = home / LEDGER_KEY
    with ledger.transaction():
        signing.ensure_key(path)
        return signing.read_key(path)


def existing_key(home: Path) -> OKPKey:
    try:
        return signing.read_key(home / LEDGER_KEY)
    except ConfigurationError as error:
        raise ConfigurationError(f"{error}; give the checkpoint's public key with --key") from error


def make(ledger: Ledger, key: OKPKey) -> str:
    """Sign the end of the chain, having verified all that leads to it."""
    if not key.is_private:
        raise ConfigurationError("the ledger's key is a public key, which cannot sign")
    found = ledger.verify()
    if found.tampering:
        raise LedgerError(f"will not sign a ledger that was tampered with: {found.tampering}")
    checkpoint = Checkpoint(found.ledger, found.entries, found.hash, datetime.now(UTC))
    payload = {"format": FORMAT, **msgspec.structs.asdict(checkpoint)}
    return signing.sign(msgspec.json.encode(payload), key, _PURPOSE)


def read(token: str, key: OKPKey) -> Checkpoint:
    """The checkpoint in a token, if this key signed it."""
    try:
        payload, _ = signing.verify(token, [key], _PURPOSE)
        return decode_unless_newer(payload, Checkpoint, FORMAT)
    except (InputError, msgspec.DecodeError) as error:
        raise InputError(f"cannot use the checkpoint: {error}") from error
