"""Browser sessions. Like tokens, each is a file named by a hash, so every process sees one end at once."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.core.errors import ConfigurationError
from demur.files.records import FORMAT, files_in, read_record, write_atomically
from demur.server.pages.openid.admission import Admission, Identity
from demur.server.people import People
from demur.server.tokens import REVIEWING, Role, Token, Tokens, path_for

LIFETIME = timedelta(hours=12)


class _SignIn(Struct, frozen=True):
    """What the OpenID provider vouched for."""

    person: str
    role: Role
    admission: str
    """A digest of the settings that gave the role, so that to change them ends the session."""


class _Session(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    token: tuple[str, datetime]
    """The holder's name and when it was given out, since a revoked name can be used again."""
    ends: datetime
    sign_in: _SignIn | None = None


class Sessions:
    def __init__(self, home: Path, tokens: Tokens, admission: Admission | None = None) -> None:
        self._folder, self._tokens, self._people = home / "sessions", tokens, People(home)
        self._admission = admission.digest if admission else ""

    def start(self, token: Token) -> str:
        """Returns the cookie's value, which is kept nowhere."""
        return self._start((token.name, token.created))

    def start_for_person(self, identity: Identity) -> str:
        person = self._people.admit(identity.issuer, identity.subject, identity.known_as)
        return self._start(
            (person.name, person.admitted), _SignIn(person.key, identity.role, self._admission)
        )

    def holder(self, secret: str) -> Token | None:
        """A person stands as a token of their name and role, which has no secret."""
        if session := _live(path_for(self._folder, secret)):
            for token in self._as_token(session.sign_in) if session.sign_in else self._tokens.all():
                if (token.name, token.created) == session.token:
                    return token if token.role in REVIEWING and not token.revoked else None
        return None

    def end(self, secret: str) -> None:
        path_for(self._folder, secret).unlink(missing_ok=True)

    def _start(self, holder: tuple[str, datetime], sign_in: _SignIn | None = None) -> str:
        for path in files_in(self._folder, ".json"):
            if _live(path) is None:
                path.unlink(missing_ok=True)
        secret = secrets.token_urlsafe(32)
        session = _Session(token=holder, ends=datetime.now(UTC) + LIFETIME, sign_in=sign_in)
        write_atomically(path_for(self._folder, secret), msgspec.json.encode(session))
        return secret

    def _as_token(self, sign_in: _SignIn) -> Iterator[Token]:
        if sign_in.admission == self._admission and (person := self._people.find(sign_in.person)):
            yield Token(name=person.name, role=sign_in.role, created=person.admitted, revoked=person.revoked)


def _live(path: Path) -> _Session | None:
    with suppress(ConfigurationError):
        if (session := read_record(path, _Session)).ends > datetime.now(UTC):
            return session
    return None
