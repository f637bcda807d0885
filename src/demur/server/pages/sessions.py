"""Browser sessions. Like tokens, each is a file named by a hash, so every process sees one end at once."""

import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.core.errors import ConfigurationError
from demur.files.records import FORMAT, files_in, read_record, write_atomically
from demur.server.tokens import REVIEWING, Token, Tokens, path_for

LIFETIME = timedelta(hours=12)


class _Session(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    token: tuple[str, datetime]
    """Its name and when it was made, since a revoked token's name can be used again."""
    ends: datetime


class Sessions:
    def __init__(self, home: Path, tokens: Tokens) -> None:
        self._folder, self._tokens = home / "sessions", tokens

    def start(self, token: Token) -> str:
        """Returns the cookie's value, which is kept nowhere."""
        for path in files_in(self._folder, ".json"):
            if _live(path) is None:
                path.unlink(missing_ok=True)
        secret = secrets.token_urlsafe(32)
        session = _Session(token=(token.name, token.created), ends=datetime.now(UTC) + LIFETIME)
        write_atomically(path_for(self._folder, secret), msgspec.json.encode(session))
        return secret

    def holder(self, secret: str) -> Token | None:
        if session := _live(path_for(self._folder, secret)):
            for token in self._tokens.all():
                if (token.name, token.created) == session.token:
                    return token if token.role in REVIEWING and not token.revoked else None
        return None

    def end(self, secret: str) -> None:
        path_for(self._folder, secret).unlink(missing_ok=True)


def _live(path: Path) -> _Session | None:
    with suppress(ConfigurationError):
        if (session := read_record(path, _Session)).ends > datetime.now(UTC):
            return session
    return None
