"""Bearer tokens. Only a hash is kept, one file a token, so a revocation takes effect on the next request."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property, lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.core.case import UNKNOWN_FORMAT
from demur.core.errors import ConfigurationError, InputError
from demur.files.home import FIRST_TOKEN
from demur.files.records import FORMAT, files_in, read_record, write_atomically
from demur.files.writing import write_secret
from demur.kinds.changes import fields
from demur.store.approvals.keys import Keyring, TrustedKey

ANY = "*"
HOOK_EVENTS = "claude-code"
"""As a format, it lets a token post that hook's events, which can assert no request, principal or history."""
UNTRUSTED = (UNKNOWN_FORMAT, *fields.FORMATS)
"""The formats in which a sender asserts no system field."""

_NAME = re.compile(r"[\w.@-]{1,64}")
_FIRST = "first"


class Role(StrEnum):
    """No role both submits and reviews, so no token can approve its own case."""

    SUBMIT = "submit"
    REVIEW = "review"
    ADMINISTER = "administer"
    MONITOR = "monitor"


REVIEWING = (Role.REVIEW, Role.ADMINISTER)


class Token(Struct, frozen=True, kw_only=True, dict=True):
    format: int = FORMAT
    name: str
    role: Role
    created: datetime
    formats: tuple[str, ...] = ()
    """As they were stated. `allowed_formats` is what follows from them."""
    agent: str = ""
    """If set, it submits only actions, and only as this agent."""
    revoked: bool = False

    @cached_property
    def identity(self) -> str:
        """Its name alone will not do, since a revoked token's name can be given to another."""
        return f"{self.name} {self.created.isoformat()}"

    @property
    def lacks_a_job(self) -> bool:
        """Earlier releases made submitters without asking what they were for."""
        return self.role is Role.SUBMIT and not (self.formats or self.agent)

    @cached_property
    def allowed_formats(self) -> tuple[str, ...] | None:
        """The only formats that its records may be read as, or None for all that the gate allows."""
        if self.lacks_a_job:
            return (*UNTRUSTED, HOOK_EVENTS) if self.name == _FIRST else UNTRUSTED
        return self.formats if self.formats and ANY not in self.formats else None


class Tokens:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._folder = home / "tokens"

    def create(
        self, name: str, role: Role = Role.SUBMIT, formats: Sequence[str] = (), agent: str = ""
    ) -> str:
        """Returns the secret, which cannot be had again. A submitter given no limit is made for any format."""
        if not _NAME.fullmatch(name):
            raise InputError("a token's name is up to 64 letters, digits and . @ _ -")
        token = _with_job(Token(name=name, role=role, created=datetime.now(UTC)), formats, agent)
        # Reviewers whose names differ only in case would be one approver, with one key.
        if any(each.name.casefold() == name.casefold() and not each.revoked for each in self.all()):
            raise InputError(f"there is already a token named {name}; revoke it, or choose another name")
        if role in REVIEWING:
            Keyring(self._home).forget_reviewer(name)
        secret = _new_secret()
        _write(path_for(self._folder, secret), token)
        return secret

    def limit(self, name: str, formats: Sequence[str], agent: str) -> None:
        """Give a submitter another job. Its secret stays, so its holder need change nothing."""
        for path, token in self._active(name).items():
            _write(path, _with_job(token, formats, agent))

    def create_first(self) -> Path | None:
        """If there has never been a token, make one for the hook, and return the file that holds its secret."""
        if self.all():
            return None
        secret, path = _new_secret(), self._home / FIRST_TOKEN
        path.unlink(missing_ok=True)
        write_secret(path, f"{secret}\n".encode())
        token = Token(name=_FIRST, role=Role.SUBMIT, created=datetime.now(UTC), formats=(HOOK_EVENTS,))
        _write(path_for(self._folder, secret), token)
        return path

    def authenticate(self, secret: str) -> Token | None:
        path = path_for(self._folder, secret)
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ConfigurationError(f"{path}: {error.strerror}") from error
        token = _as_last_read(path, status.st_ino, status.st_size, status.st_ctime_ns)
        return None if token.revoked else token

    def all(self) -> list[Token]:
        return sorted(self._stored().values(), key=lambda token: token.created)

    def revoke(self, name: str) -> TrustedKey | None:
        """A reviewer's key goes too, which voids all that it signed. It is returned as it was."""
        found = self._active(name)
        reviews = any(token.role in REVIEWING for token in found.values())
        try:  # The key first, so that a command that was cut short can be run again.
            return Keyring(self._home).revoke_reviewer(name) if reviews else None
        finally:
            for path, token in found.items():
                _write(path, msgspec.structs.replace(token, revoked=True))

    def _active(self, name: str) -> dict[Path, Token]:
        found = {
            path: each for path, each in self._stored().items() if each.name == name and not each.revoked
        }
        if not found:
            raise InputError(f"no active token is named {name}; see `demur tokens list`")
        return found

    def _stored(self) -> dict[Path, Token]:
        return {path: read_record(path, Token) for path in files_in(self._folder, ".json")}


def _with_job(token: Token, formats: Sequence[str], agent: str) -> Token:
    if token.role is Role.SUBMIT:
        return msgspec.structs.replace(token, formats=tuple(formats or (() if agent else [ANY])), agent=agent)
    if formats or agent:
        raise InputError("only a token that submits can be limited to formats or to an agent")
    return token


def path_for(folder: Path, secret: str) -> Path:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return _path(folder, hashlib.sha256(secret.encode()).hexdigest())


@lru_cache(maxsize=1024)
def _path(folder: Path, digest: str) -> Path:
    return folder / f"{digest}.json"


@lru_cache(maxsize=1024)
def _as_last_read(path: Path, *_stamp: int) -> Token:
    """Every request asks. A revocation replaces the file and changes its size, so is never missed."""
    return read_record(path, Token)


def _new_secret() -> str:
    return f"demur_{secrets.token_urlsafe(32)}"


def _write(path: Path, token: Token) -> None:
    write_atomically(path, msgspec.json.encode(token))
