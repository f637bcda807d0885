"""The stored forms of assessments and configurations, and reading them back."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from sqlalchemy import func, select

from demur.core.assessment import Assessment, Configuration
from demur.core.decision import Decision, DecisionInputs
from demur.core.errors import ErasedError, LedgerError
from demur.files.records import decode_unless_newer
from demur.files.text import id_key
from demur.store.ledger import bodies, chain
from demur.store.ledger.schema import entries, erasures

FORMAT = 1
CASE_KEY_LENGTH = 16
_THIS_FORMAT = b'{"format":%d,' % FORMAT
_NO_TIME = datetime(1970, 1, 1, tzinfo=UTC)
_encode = msgspec.json.Encoder().encode

ERASED_THROUGH = func.coalesce(
    select(erasures.c.through).order_by(erasures.c.sequence.desc()).limit(1).scalar_subquery(), 0
)

_READABLE = select(
    entries.c.id,
    (entries.c.sequence <= ERASED_THROUGH).label("erased"),
    entries.c.body_digest,
    *bodies.STORED,
)
ASSESSMENTS = _READABLE.select_from(bodies.EVERY_ENTRY).where(entries.c.kind.not_in(chain.BOOKKEEPING))
"""Selects the rows that `read_assessment` takes."""

WITH_BODIES = _READABLE.select_from(bodies.EVERY_BODY)
"""The same, without those whose body is gone."""

KEPT = ASSESSMENTS.where(entries.c.sequence > ERASED_THROUGH)


class _Body(Struct):
    format: int
    inputs: DecisionInputs = msgspec.field(name="hearing")
    decision: Decision


class _StoredConfiguration(Struct):
    format: int
    configuration: Configuration


_Stored = TypeVar("_Stored")


def case_key(case_id: str) -> str:
    return sha256(case_id.encode(errors="surrogatepass")).hexdigest()[:CASE_KEY_LENGTH]


def respelled_key(case_id: str) -> str | None:
    """The key of the id's plain spelling, if it has another."""
    return None if (plain := id_key(case_id)) == case_id else case_key(plain)


class PendingRecord:
    """A decision on its way into the ledger."""

    def __init__(self, inputs: DecisionInputs, decision: Decision) -> None:
        self.inputs, self.decision = inputs, decision
        # The case is most of both the fingerprint and the body, so it is encoded once.
        self._encodable = msgspec.structs.replace(inputs, case=msgspec.Raw(_encoded(inputs.case)))

    def fingerprint(self, configuration_digest: str) -> str:
        """Equal for repeats of one decision. It starts with the case's key, so one index also finds a case."""
        # The ledger's facts drift as it grows. Where that matters, it shows in the policy's result.
        timeless = msgspec.structs.replace(
            self._encodable, now=_NO_TIME, usage=None, ledger_facts=None, firings=()
        )
        digest = sha256(_encoded((configuration_digest, timeless, self.decision))).hexdigest()
        return case_key(self.inputs.case.id) + digest[:32]

    def body(self) -> bytes:
        content = _encoded(_Body(FORMAT, self._encodable, self.decision))
        # JSON turns an infinite score into null, which could be written but never read.
        if b":null" in content:
            _decode(content, _Body, f"the decision on case {self.inputs.case.id}")
        return content


@lru_cache(maxsize=8)
def encode_configuration(configuration: Configuration) -> tuple[str, bytes]:
    """Its digest, and its stored form."""
    content = _encoded(_StoredConfiguration(FORMAT, configuration))
    return chain.configuration_digest(content), content


def read_assessment(row: Iterable[Any]) -> Assessment:
    assessment_id, erased, digest, *stored = row
    name = f"assessment {assessment_id}"
    if erased:
        raise ErasedError(f"the evidence of {name} was erased, so it cannot be shown or replayed")
    if (content := bodies.checked(digest, *stored)) is None:
        raise _altered(name)
    body = _decode(content, _Body, name)
    return Assessment(id=assessment_id, inputs=body.inputs, decision=body.decision)


def read_configuration(digest: str, content: bytes) -> Configuration:
    name = f"configuration {digest}"
    if not chain.matches(digest, chain.configuration_digest, content):
        raise _altered(name)
    return _decode(content, _StoredConfiguration, name).configuration


def _altered(name: str) -> LedgerError:
    return LedgerError(f"{name} is not as it was recorded; run `demur ledger verify`")


def _encoded(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeError as error:
        raise LedgerError("cannot record text that is not valid Unicode") from error


def _decode(content: bytes, form: type[_Stored], name: str) -> _Stored:
    try:
        if content.startswith(_THIS_FORMAT):  # Spares a pass over all of it.
            return msgspec.json.decode(content, type=form)
        return decode_unless_newer(content, form, FORMAT, name, LedgerError)
    except msgspec.DecodeError as error:
        raise LedgerError(f"{name} does not fit the ledger's format: {error}") from error
