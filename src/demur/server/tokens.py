"""Bearer tokens. Only a hash is kept, one file a token, so a revocation takes effect on the next request."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.core.errors import ConfigurationError, InputError
from demur.files.home import FIRST_TOKEN
from demur.files.records import FORMAT, files_in, read_record, write_atomically
from demur.files.writing import write_secret

_NAME = re.compile(r"[\w.@-]{1,64}")


class Role(StrEnum):
    """No role both submits and reviews, so no token can approve its own case."""

    SUBMIT = "submit"
    REVIEW = "review"
    ADMINISTER = "administer"
    MONITOR = "monitor"


REVIEWING = (Role.REVIEW, Role.ADMINISTER)


class Token(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    role: Role
    created: datetime
    formats: tuple[str, ...] = ()
    """The only formats that its records may be read as. Empty: all that the gate allows."""
    agent: str = ""
    """If set, it submits only actions, and only as this agent."""
    revoked: bool = False

    @property
    def identity(self) -> str:
        """Its name alone will not do, since a revoked token's name can be given to another."""
        return f"{self.name} {self.created.isoformat()}"


class Tokens:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._folder = home / "tokens"

    def create(
        self, name: str, role: Role = Role.SUBMIT, formats: Sequence[str] = (), agent: str = ""
    ) -> str:
        """Returns the secret, which cannot be had again."""
        if not _NAME.fullmatch(name):
            raise InputError("a token's name is up to 64 letters, digits and . @ _ -")
        if role is not Role.SUBMIT and (formats or agent):
            raise InputError("only a token that submits can be limited to formats or to an agent")
        if self._active(name):
            raise InputError(f"there is already a token named {name}; revoke it, or choose another name")
        secret = _new_secret()
        token = Token(name=name, role=role, created=datetime.now(UTC), formats=tuple(formats), agent=agent)
        _write(self._path(secret), token)
        return secret

    def create_first(self) -> Path | None:
        """If there has never been a token, make one and return the file that holds its secret."""
        if self.all():
            return None
        secret, path = _new_secret(), self._home / FIRST_TOKEN
        path.unlink(missing_ok=True)
        write_secret(path, f"{secret}\n".encode())
        _write(self._path(secret), Token(name="first", role=Role.SUBMIT, created=datetime.now(UTC)))
        return path

    def authenticate(self, secret: str) -> Token | None:
        path = _path(self._folder, _digest(secret))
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

    def revoke(self, name: str) -> None:
        if not (found := self._active(name)):
            raise InputError(f"no active token is named {name}; see `demur tokens list`")
        for path, token in found.items():
            _write(path, msgspec.structs.replace(token, revoked=True))

    def _active(self, name: str) -> dict[Path, Token]:
        return {path: each for path, each in self._stored().items() if each.name == name and not each.revoked}

    def _stored(self) -> dict[Path, Token]:
        return {path: read_record(path, Token) for path in files_in(self._folder, ".json")}

    def _path(self, secret: str) -> Path:
        return _path(self._folder, _digest(secret))


def _digest(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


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
