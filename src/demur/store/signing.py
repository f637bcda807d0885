"""Ed25519 signatures as compact JWS, for approvals, messages, receipts and checkpoints."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import OKPKey

from demur.core.errors import ConfigurationError, InputError
from demur.files.writing import write_secret

_ALGORITHM = "Ed25519"
_REGISTRY = jws.JWSRegistry(algorithms=[_ALGORITHM])
_REGISTRY.max_payload_length = 1 << 20


def new_key() -> OKPKey:
    """A private key whose id is its RFC 7638 thumbprint."""
    return OKPKey.generate_key("Ed25519", auto_kid=True)


def write_private_key(key: OKPKey, path: Path) -> None:
    write_secret(path, msgspec.json.encode(key.as_dict(private=True)))


def ensure_key(path: Path) -> None:
    """Make a key on first use. The caller's lock must keep others from making a second, or reading half of it."""
    try:
        if not path.exists():
            write_private_key(new_key(), path)
    except OSError as error:
        raise ConfigurationError(f"{path}: {error.strerror}") from error


def read_key(path: Path) -> OKPKey:
    try:
        return OKPKey.import_key(msgspec.json.decode(path.read_bytes(), type=dict))
    except OSError as error:
        raise ConfigurationError(f"{path}: {error.strerror}") from error
    except (JoseError, KeyError, TypeError, ValueError) as error:
        # The cause could quote key material.
        raise ConfigurationError(f"{path}: not an Ed25519 key in JWK form") from error


def sign(payload: bytes, key: OKPKey, purpose: str) -> str:
    header = {"alg": _ALGORITHM, "typ": purpose, "kid": key.thumbprint()}
    return jws.serialize_compact(header, payload, key, registry=_REGISTRY)


def verify(token: str, keys: Iterable[OKPKey], purpose: str) -> tuple[bytes, OKPKey]:
    """Return the payload and its signer, if one of `keys` signed it for this purpose."""
    try:
        signed = jws.extract_compact(token.strip().encode(), registry=_REGISTRY)
        header = signed.headers()
        if header.get("typ") != purpose:
            raise InputError(f"not a {purpose} token")
        key = next((key for key in keys if key.thumbprint() == header.get("kid")), None)
        if key is None:
            raise InputError("signed by a key that is not trusted here")
        if not jws.validate_compact(signed, key, registry=_REGISTRY):
            raise InputError("the signature does not match")
    except (JoseError, AttributeError, TypeError, ValueError) as error:
        raise InputError("not a well-formed signed token") from error
    return signed.payload, key
