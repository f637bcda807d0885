"""Checks every stored value against the chain, and the chain against a checkpoint."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, Row, bindparam, exists, func, select, text

from demur.store.ledger import bodies, chain, records, schema
from demur.store.ledger.schema import (
    activity,
    configurations,
    entries,
    erasures,
    identity,
    spent_approvals,
)

_ENTRIES = (
    select(
        entries,
        *bodies.STORED,
        spent_approvals.c.approval_id,
        spent_approvals.c.case_digest,
        erasures.c.through,
        schema.bodies.c.sequence.is_not(None).label("has_body"),
        spent_approvals.c.sequence.is_not(None).label("has_spend"),
    )
    .select_from(
        bodies.EVERY_ENTRY.outerjoin(
            spent_approvals, spent_approvals.c.sequence == entries.c.sequence
        ).outerjoin(erasures, erasures.c.sequence == entries.c.sequence)
    )
    .order_by(entries.c.sequence)
    .execution_options(yield_per=100)
)
_ACTIVITY = select(activity.c.subject, activity.c.time, activity.c.content).where(
    activity.c.sequence == bindparam("sequence")
)


class Checkpoint(Struct, frozen=True):
    """Where a ledger stood: its identity, its length and its last hash."""

    ledger: str
    entries: int
    hash: str
    time: datetime


class Tampering(Struct, frozen=True):
    reason: str
    sequence: int | None = None
    """The first bad entry, where one can be named."""

    def __str__(self) -> str:
        return self.reason if self.sequence is None else f"entry {self.sequence}: {self.reason}"


class Verification(Struct, frozen=True):
    ledger: str
    entries: int
    """How many entries were found sound, counting from the first."""
    hash: str
    """The hash of the last of them."""
    tampering: Tampering | None = None
    erased: int = 0
    """How many assessments have lost their evidence to an erasure. Counted only if the chain is sound."""
    erased_until: datetime | None = None
    """When the latest of them was recorded."""

    @property
    def intact(self) -> bool:
        return self.tampering is None


def verify(connection: Connection, checkpoint: Checkpoint | None) -> Verification:
    identities = connection.scalars(select(identity).limit(2)).all()
    if len(identities) != 1 or not (isinstance(identities[0], str) and identities[0].isascii()):
        return Verification("", 0, "", Tampering("the ledger's identity was changed"))
    ledger = tip = identities[0]
    if checkpoint and checkpoint.ledger != ledger:
        return Verification(
            ledger, 0, tip, Tampering("this is not the ledger that the checkpoint was made of")
        )

    sound = {
        digest
        for digest, content in connection.execute(select(configurations))
        if chain.matches(digest, chain.configuration_digest, content)
    }
    erased_through = _erased_through(connection)
    count, erased, erased_until = 0, 0, ""
    with connection.execute(_ENTRIES) as rows:
        for row in rows:
            if reason := _fault(connection, row, count + 1, tip, sound, erased_through):
                return Verification(ledger, count, tip, Tampering(reason, count + 1))
            if checkpoint and checkpoint.entries == row.sequence and checkpoint.hash != row.hash:
                rewritten = (
                    f"the chain was rewritten at or before entry {row.sequence}, where the checkpoint is"
                )
                return Verification(ledger, 0, ledger, Tampering(rewritten))
            count, tip = row.sequence, row.hash
            if count <= erased_through and row.kind not in chain.BOOKKEEPING:
                erased, erased_until = erased + 1, max(erased_until, row.time)

    if checkpoint and count < checkpoint.entries:
        cut = Tampering(f"it is missing; the checkpoint runs to entry {checkpoint.entries}", count + 1)
        return Verification(ledger, count, tip, cut)
    try:
        until = datetime.fromisoformat(erased_until).astimezone(UTC) if erased else None
    except ValueError:
        return Verification(ledger, count, tip, Tampering("the time of an erased entry was rewritten"))
    return Verification(ledger, count, tip, _outside_the_chain(connection), erased, until)


def _erased_through(connection: Connection) -> int:
    """By the last erasure, as for readers. The walk checks it against the chain when it gets there."""
    through = connection.scalar(select(records.ERASED_THROUGH))
    return through if isinstance(through, int) else 0


def _fault(
    connection: Connection,
    row: Row[*tuple[Any, ...]],
    sequence: int,
    previous: str,
    configurations: set[str],
    erased_through: int,
) -> str | None:
    header = chain.Header(*row[: len(chain.Header._fields)])
    if header.sequence != sequence:
        return "it is missing or out of place"
    if not chain.matches(row.hash, header.hash_after, previous):
        return "it was changed or moved"
    attached = row.has_body + row.has_spend + (row.through is not None)
    if attached > (0 if header.kind == chain.ACTIVITY else 1):
        return "a row was added to it"
    if header.kind == chain.SPEND:
        if not chain.matches(header.body_digest, chain.spend_digest, row.approval_id, row.case_digest):
            return "its spent approval was changed or removed"
    elif header.kind == chain.ACTIVITY:
        noted = map(tuple, connection.execute(_ACTIVITY, {"sequence": sequence}).all())
        if not chain.matches(header.body_digest, chain.activity_digest, noted):
            return "its activity was changed or removed"
    elif header.kind == chain.ERASURE:
        matches = chain.matches(header.body_digest, chain.erasure_digest, row.through)
        if not matches or row.through >= sequence:
            return "its erasure was changed or removed"
    elif sequence <= erased_through and attached:
        return "it is said to be erased, but is not"
    elif sequence > erased_through and not bodies.checked(
        header.body_digest, row.salt, row.fingerprint, row.content, row.base, row.base_content
    ):
        return "its body was changed or removed"
    elif header.configuration not in configurations:
        return "its configuration was changed or removed"
    return None


def _outside_the_chain(connection: Connection) -> Tampering | None:
    for table in (schema.bodies, spent_approvals, erasures):
        unchained = ~exists().where(entries.c.sequence == table.c.sequence)
        if (stray := connection.scalar(select(func.min(table.c.sequence)).where(unchained))) is not None:
            return Tampering(f"it is not in the chain, but has a row in {table.name}", stray)
    unnoted = ~exists().where(entries.c.sequence == activity.c.sequence, entries.c.kind == chain.ACTIVITY)
    if (stray := connection.scalar(select(func.min(activity.c.sequence)).where(unnoted))) is not None:
        return Tampering("it has a row in activity that the chain does not cover", stray)
    unused = configurations.c.digest.not_in(
        select(entries.c.configuration).where(entries.c.kind.not_in(chain.BOOKKEEPING)).distinct()
    )
    if connection.execute(select(configurations.c.digest).where(unused).limit(1)).first():
        return Tampering("a configuration belongs to no entry")
    # Look-ups read the indexes and verification reads the tables, so the two must agree.
    if connection.dialect.name == "sqlite" and connection.scalar(text("PRAGMA integrity_check(1)")) != "ok":
        return Tampering("the database file fails its own integrity check")
    return None
