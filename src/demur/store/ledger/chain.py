"""What is hashed, and how. Old ledgers depend on every byte of this.

Digests are taken over stored values, never over a re-encoding of what they decode to. A body's is over
its bytes before compression. Fields are joined by line feeds, which none of them contains.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

SPEND = "spend"
ACTIVITY = "activity"
ERASURE = "erasure"
BOOKKEEPING = (SPEND, ACTIVITY, ERASURE)
"""The kinds of entry that are not assessments."""


class Header(NamedTuple):
    sequence: int
    id: str
    time: str
    """When it was recorded, in UTC."""
    kind: str
    """The kind of the case assessed, or one of `BOOKKEEPING`, for which the next three are empty."""
    outcome: str
    findings: str
    """Finding codes, set apart by spaces."""
    configuration: str
    body_digest: str

    def hash_after(self, previous: str) -> str:
        """This entry's hash. The first entry follows the ledger's identity."""
        return sha256("\n".join((previous, str(self.sequence), *self[1:])).encode()).hexdigest()


def stamp(time: datetime) -> str:
    """Times are stored so that they sort as text."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")


def body_digest(salt: str, fingerprint: str, content: bytes) -> str:
    """Without the salt, it cannot confirm a guess at the evidence."""
    return sha256("\n".join((salt, fingerprint, "")).encode() + content).hexdigest()


def spend_digest(approval_id: str, case_digest: str) -> str:
    # An approval's id may hold any character, so its length goes first.
    return sha256("\n".join((str(len(approval_id)), approval_id, case_digest)).encode()).hexdigest()


def activity_digest(rows: Iterable[tuple[str, str, bytes]]) -> str:
    """Over each row's subject, time and content's digest, in order of subject."""
    parts = [
        part
        for subject, time, content in sorted(rows)
        for part in (subject, time, sha256(content).hexdigest())
    ]
    return sha256("\n".join(parts).encode()).hexdigest()


def erasure_digest(through: int) -> str:
    return sha256(f"{through:d}".encode()).hexdigest()


def configuration_digest(content: bytes) -> str:
    return sha256(content).hexdigest()


def matches(expected: object, digest: Callable[..., str], *stored: object) -> bool:
    """Whether stored values give the expected digest. A missing value, or one of the wrong type, does not."""
    try:
        return digest(*stored) == expected
    except (TypeError, ValueError):
        return False
