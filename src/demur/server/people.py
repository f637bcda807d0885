"""Those who have signed in through the OpenID provider. Each is a file, as a token is."""

import re
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec
from filelock import FileLock
from msgspec import Struct
from msgspec.structs import replace

from demur.core.errors import InputError, NotAllowedError
from demur.files.records import FORMAT, files_in, read_record, write_atomically
from demur.store.approvals.keys import Keyring, TrustedKey

MARK = "#"
"""In every person's name, and in no token's."""


class Person(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    issuer: str
    subject: str
    name: str
    """Given at the first sign-in and never changed, since approvers are counted by name."""
    admitted: datetime
    """A session from before this does not count."""
    revoked: bool = False

    @property
    def key(self) -> str:
        return _key(self.issuer, self.subject)


class People:
    def __init__(self, home: Path) -> None:
        self._folder, self._keyring = home / "people", Keyring(home)

    def admit(self, issuer: str, subject: str, known_as: str) -> Person:
        """The provider has vouched for them. Two who are known alike differ in the end of their names."""
        key = _key(issuer, subject)
        self._folder.mkdir(exist_ok=True, mode=0o700)
        with FileLock(self._folder / ".lock"):  # Or two first sign-ins at once could give two names.
            if (person := self.find(key)) is None:
                readable = re.sub(r"[^\w.@+-]+", "_", known_as).lstrip(".@+-")[:64]
                name = f"{readable}{MARK}{key[:10]}"
                person = Person(issuer=issuer, subject=subject, name=name, admitted=datetime.now(UTC))
                self._write(person)
        if person.revoked:
            raise NotAllowedError(f"the access of {person.name} was revoked by whoever runs the gate")
        return person

    def find(self, key: str) -> Person | None:
        path = self._path(key)
        return read_record(path, Person) if path.exists() else None

    def all(self) -> list[Person]:
        people = (read_record(path, Person) for path in files_in(self._folder, ".json"))
        return sorted(people, key=lambda person: person.name)

    def revoke(self, name: str) -> TrustedKey | None:
        """Ends their sessions and bars new ones. Their key goes too, and is returned as it was."""
        person = self._named(name)
        try:
            return self._keyring.revoke_reviewer(name)
        finally:
            self._write(replace(person, revoked=True))

    def readmit(self, name: str) -> None:
        """Their old sessions and approvals stay void."""
        if not (person := self._named(name)).revoked:
            raise InputError(f"{name} is not revoked")
        self._keyring.forget_reviewer(name)
        self._write(replace(person, revoked=False, admitted=datetime.now(UTC)))

    def _named(self, name: str) -> Person:
        for person in self.all():
            if person.name == name:
                return person
        raise InputError(f"nobody has signed in as {name}; see `demur tokens list`")

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"

    def _write(self, person: Person) -> None:
        write_atomically(self._path(person.key), msgspec.json.encode(person))


def _key(issuer: str, subject: str) -> str:
    return sha256(msgspec.json.encode((issuer, subject))).hexdigest()
