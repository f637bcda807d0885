"""Assessments by their place in the chain, which is how the review tables name them."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace
from sqlalchemy import Connection, Text, cast, func, select

from demur.core.assessment import Assessment
from demur.core.errors import DemurError, NotFoundError
from demur.store.ledger import chain, records
from demur.store.ledger.driver import Placeholders, Query, fetch_among
from demur.store.ledger.schema import bodies, entries

_IN_MEMORY = 64


def sequence_of(connection: Connection, assessment_id: str) -> int:
    """Only a whole id will do. A prefix could be guessed, and a case's own id may be an outsider's choice."""
    query = select(entries.c.sequence).where(entries.c.id == assessment_id)
    sequence: int | None = None
    if assessment_id.isascii() and assessment_id.isalnum():
        sequence = connection.scalar(query.where(entries.c.kind.not_in(chain.BOOKKEEPING)))
    if sequence is None:
        raise NotFoundError("no assessment has that id")
    return sequence


def assessment_at(connection: Connection, sequence: int) -> Assessment:
    """Raises if it was erased or altered."""
    query = records.ASSESSMENTS.where(entries.c.sequence == sequence)
    return records.read_assessment(connection.execute(query).one())


def each_assessment(connection: Connection, sequences: Iterable[int]) -> Iterator[tuple[int, Assessment]]:
    """In order, and a few in memory at a time. One that was erased or altered must not hide the rest."""
    wanted = sorted(set(sequences))
    for start in range(0, len(wanted), _IN_MEMORY):
        for *row, sequence in fetch_among(connection, _assessments, wanted[start : start + _IN_MEMORY]):
            try:
                assessment = records.read_assessment(row)
            except DemurError:
                continue
            yield sequence, assessment


def outlines_at(connection: Connection, sequences: Iterable[int]) -> dict[int, Assessment]:
    """For lists: without their evidence, which may run to megabytes each, and so without a true digest."""
    return {
        sequence: replace(each, inputs=replace(each.inputs, case=replace(each.inputs.case, evidence=())))
        for sequence, each in each_assessment(connection, sequences)
    }


def sharing_an_id(connection: Connection, sequences: Iterable[int], most: int) -> set[int]:
    """Those whose case's id is in other kept assessments too, and those others. It reads no body.

    An id that is in more than `most` is passed over, so that the cost does not grow with the ledger.
    """
    if connection.dialect.name == "postgresql":
        # It expects `most` rows for each id, and would spend ten times the query's time on compiling it.
        connection.exec_driver_sql("SET LOCAL jit = off")
    prefix = func.substr(bodies.c.fingerprint, 1, records.CASE_KEY_LENGTH, type_=Text)
    keys = select(prefix.label("key")).where(bodies.c.sequence.in_(list(sequences))).distinct().subquery()
    of_key = (
        select(bodies.c.sequence)
        .where(bodies.c.fingerprint.between(keys.c.key, keys.c.key + "g"))
        .order_by(bodies.c.fingerprint)  # Or PostgreSQL may scan the table, hoping to reach the limit early.
        .limit(most + 1)
        .correlate(keys)
        .subquery()
    )
    listed = select(func.aggregate_strings(cast(of_key.c.sequence, Text), " ")).scalar_subquery()
    groups = (each.split() for each in connection.scalars(select(listed).select_from(keys)) if each)
    return {int(sequence) for group in groups if 1 < len(group) <= most for sequence in group}


def tip(connection: Connection) -> int:
    """A page notes this, and has then shown no verdict with a later place in the chain."""
    return connection.scalar(select(func.max(entries.c.sequence))) or 0


def _assessments(sequences: Placeholders) -> Query:
    sequence = bodies.c.sequence
    return records.WITH_BODIES.add_columns(sequence).where(sequence.in_(sequences)).order_by(sequence)
