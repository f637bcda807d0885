"""Erasing old evidence. It goes from the start of the chain onward, so no case can be singled out."""

import logging
import time
from typing import NamedTuple

from sqlalchemy import Connection, select

from demur.core.errors import LedgerError
from demur.store.ledger import bodies, chain, records
from demur.store.ledger.database import Database
from demur.store.ledger.schema import entries, identity
from demur.store.ledger.transaction import Transaction

# The bounds of one transaction, and a gap in which the gate's writers get the lock.
STRIDE = 500
_STRIDE_BYTES = 8 << 20
_PAUSE_SECONDS = 0.02

_log = logging.getLogger("demur.store.ledger")

_previous = entries.alias()
_ASSESSMENTS = (
    select(entries, _previous.c.hash, *bodies.STORED)
    .select_from(bodies.EVERY_ENTRY.outerjoin(_previous, _previous.c.sequence == entries.c.sequence - 1))
    .where(entries.c.kind.not_in(chain.BOOKKEEPING))
    .order_by(entries.c.sequence)
    .execution_options(yield_per=20)
)


class _Stride(NamedTuple):
    after: int
    through: int
    assessments: int


def erase(database: Database, before: str) -> int:
    """Returns how many assessments were erased. If it is interrupted, the ledger still verifies."""
    erased = 0
    while True:
        with database.reading() as connection:
            stride = _next_stride(connection, before)
        if not stride.assessments:
            break
        if not erased:  # First, or an interruption could leave a copy as the only place with this evidence.
            for copy in database.drop_copies():
                _log.warning("removed %s, a copy from before an upgrade, with the evidence in it", copy)
        with database.writing() as connection:
            if erased_through(connection) == stride.after:  # Else another process took this stride.
                Transaction(connection).erase_through(stride.through)
                erased += stride.assessments
        time.sleep(_PAUSE_SECONDS)
    database.drop_old_pages()
    return erased


def erased_through(connection: Connection) -> int:
    return int(connection.execute(select(records.ERASED_THROUGH)).scalar_one())


def _next_stride(connection: Connection, before: str) -> _Stride:
    after = through = erased_through(connection)
    count = size = 0
    start = connection.scalar(select(identity))
    with connection.execute(_ASSESSMENTS.where(entries.c.sequence > after).limit(STRIDE)) as rows:
        for row in rows:
            header = chain.Header(*row[: len(chain.Header._fields)])
            own_hash, previous_hash, *stored = row[len(header) :]
            if str(header.time) >= before or size > _STRIDE_BYTES:
                break
            content = bodies.checked(header.body_digest, *stored)
            if content is None or not chain.matches(own_hash, header.hash_after, previous_hash or start):
                raise LedgerError(
                    f"entry {header.sequence} is not as it was recorded, which erasing it would hide; "
                    "run `demur ledger verify`"
                )
            through, count, size = header.sequence, count + 1, size + len(content)
    return _Stride(after, through, count)
