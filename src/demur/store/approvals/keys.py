"""The keys whose signatures count as approvals, and who owns each."""

from base64 import urlsafe_b64decode
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec
from joserfc.errors import JoseError
from joserfc.jwk import OKPKey
from msgspec import Struct
from msgspec.structs import replace

from demur.core.errors import ConfigurationError
from demur.files.home import LEDGER_KEY
from demur.files.records import FORMAT, files_in, read_record, write_atomically
from demur.store import signing


class TrustedKey(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    owner: str
    x: str
    """The public key, as in a JWK."""
    added: datetime
    retired: datetime | None = None
    revoked: datetime | None = None

    @property
    def public_key(self) -> OKPKey:
        try:
            return OKPKey.import_key({"kty": "OKP", "crv": "Ed25519", "x": self.x})
        except (JoseError, ValueError) as error:
            raise ConfigurationError(f"the trusted key of {self.owner} is damaged") from error

    @property
    def id(self) -> str:
        return key_id(self.public_key)

    @property
    def state(self) -> str:
        return "revoked" if self.revoked else "retired" if self.retired else "active"


def key_id(key: OKPKey) -> str:
    """The start of the thumbprint in hex, since base64 may begin with a dash and read as an option."""
    return urlsafe_b64decode(key.thumbprint() + "=").hex()[:20]


class Keyring:
    def __init__(self, home: Path) -> None:
        self._folder = home / "keys"
        self._trusted = self._folder / "trusted"
        self._ledger_key = home / LEDGER_KEY

    def files(self) -> list[Path]:
        return files_in(self._trusted, ".json")

    def keys(self) -> list[TrustedKey]:
        """Oldest first. The ledger's key is never among them, however it got into the folder."""
        keys = sorted((read_record(path, TrustedKey) for path in self.files()), key=lambda key: key.added)
        return [key for key in keys if not self._is_ledger_key(key.public_key)]

    def named(self, name: str) -> list[TrustedKey]:
        """The key with this id, or else the active keys of this owner."""
        keys = self.keys()
        return [key for key in keys if key.id == name] or [
            key for key in keys if key.owner == name and key.state == "active"
        ]

    def find(self, name: str) -> TrustedKey:
        if len(found := self.named(name)) != 1:
            raise ConfigurationError(f"{name!r} names {len(found)} keys; give an id from `demur keys list`")
        return found[0]

    def lookup(self, key: OKPKey) -> TrustedKey | None:
        return next((trusted for trusted in self.keys() if trusted.id == key_id(key)), None)

    def private_path(self, key: TrustedKey) -> Path:
        return self._folder / f"{key.id}.jwk"

    def own_key(self) -> TrustedKey:
        """The one active key whose private half is kept here."""
        own = [key for key in self.keys() if key.state == "active" and self.private_path(key).exists()]
        if not own:
            raise ConfigurationError("no signing key here; make one with `demur keys new OWNER`")
        if len(own) > 1:
            raise ConfigurationError(
                "several signing keys are here; name the file of one with --key, as `demur keys list` shows it"
            )
        return own[0]

    def signing_key(self, path: Path | None = None) -> OKPKey:
        path = path or self.private_path(self.own_key())
        key = signing.read_key(path)
        self._check_usable(key)
        if not key.is_private:
            raise ConfigurationError(f"{path}: this is a public key, and signing needs the private one")
        return key

    def create(self, owner: str, path: Path | None = None) -> TrustedKey:
        """Make and trust a key. Its private half goes to `path`, or else stays here."""
        key = signing.new_key()
        trusted = _record(key, owner)
        path = path or self.private_path(trusted)
        try:
            signing.write_private_key(key, path)
        except OSError as error:
            raise ConfigurationError(f"cannot write {path}: {error.strerror}") from error
        return self._save(trusted)

    def trust(self, key: OKPKey, owner: str) -> TrustedKey:
        self._check_usable(key)
        known = self.lookup(key)
        if known and known.owner != owner.strip():
            raise ConfigurationError(f"key {known.id} is already trusted for {known.owner}")
        return known or self._save(_record(key, owner))

    def rotate(self, old: TrustedKey, path: Path | None = None) -> TrustedKey:
        self._check_usable(old.public_key)
        new = self.create(old.owner, path)
        self.retire(old)
        return new

    def retire(self, key: TrustedKey) -> None:
        """What the key has signed stays valid until it expires; what it signs later does not count."""
        self._save(replace(key, retired=key.retired or datetime.now(UTC)))
        self.private_path(key).unlink(missing_ok=True)

    def revoke(self, key: TrustedKey) -> None:
        self._save(replace(key, revoked=key.revoked or datetime.now(UTC)))

    def reviewer_path(self, reviewer: str) -> Path:
        """Apart from the operator's own keys, among which `demur approve` expects to find just one."""
        return self._folder / "reviewers" / f"{sha256(reviewer.casefold().encode()).hexdigest()[:20]}.jwk"

    def revoke_reviewer(self, reviewer: str) -> TrustedKey | None:
        """Returns the key as it was. Even one who never signed is left a revoked key, or a request of
        theirs that is still in hand would make a good one.
        """
        path = self.reviewer_path(reviewer)
        if key := self.lookup(signing.read_key(path)) if path.exists() else self.create(reviewer, path):
            self.revoke(key)
        return key

    def forget_reviewer(self, reviewer: str) -> None:
        """Whoever has this name next gets a new key, and none of the old one's approvals."""
        if (path := self.reviewer_path(reviewer)).exists():
            self.revoke_reviewer(reviewer)
            path.unlink(missing_ok=True)

    def _save(self, key: TrustedKey) -> TrustedKey:
        write_atomically(self._trusted / f"{key.id}.json", msgspec.json.encode(key))
        return key

    def _check_usable(self, key: OKPKey) -> None:
        if key.curve_name != "Ed25519":
            raise ConfigurationError(f"approvals need an Ed25519 key, not {key.curve_name}")
        if self._is_ledger_key(key):
            raise ConfigurationError("the ledger's key cannot approve; make one with `demur keys new OWNER`")
        if (known := self.lookup(key)) and known.state != "active":
            raise ConfigurationError(f"key {known.id} is {known.state}; make one with `demur keys new OWNER`")

    def _is_ledger_key(self, key: OKPKey) -> bool:
        # The gate itself holds that key, so its signature is no independent word.
        path = self._ledger_key
        return path.exists() and signing.read_key(path).thumbprint() == key.thumbprint()


def _record(key: OKPKey, owner: str) -> TrustedKey:
    if not owner.strip() or not owner.isprintable():
        raise ConfigurationError("a key needs its owner's name, in printable characters")
    return TrustedKey(owner=owner.strip(), x=str(key.as_dict(private=False)["x"]), added=datetime.now(UTC))
