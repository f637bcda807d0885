"""Reads the decisions on alerts out of the chain, for the report."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sqlalchemy import Connection, select

from demur.core.kind import Kind
from demur.server.report.counters import Alert
from demur.store.ledger.chain import Header
from demur.store.ledger.driver import Query
from demur.store.ledger.schema import entries
from demur.store.ledger.stored import each_assessment, sharing_an_id

MOST_OF_ONE_ID = 256
"""Decisions under one id are read to tell which are on one alert. With more than this, each counts."""
_KEYS_AT_ONCE = 2000

ALERT_KINDS = [kind.value for kind in Kind if kind.is_event]
HEADERS = select(*entries.c[Header._fields]).where(entries.c.kind.in_(ALERT_KINDS))


def maybe_decided_again(connection: Connection, sequences: Iterable[int]) -> set[int]:
    """Those of these decisions whose alert's id has others, and those others."""
    return sharing_an_id(connection, sequences, MOST_OF_ONE_ID)


def rows_at(connection: Connection, query: Query, sequences: Iterable[int]) -> dict[int, Any]:
    wanted = sorted(sequences)
    return {
        row.sequence: row
        for at in range(0, len(wanted), _KEYS_AT_ONCE)
        for row in connection.execute(query.where(entries.c.sequence.in_(wanted[at : at + _KEYS_AT_ONCE])))
    }


def alerts_at(connection: Connection, headers: Mapping[int, Any]) -> Iterator[Alert]:
    """In order, but for those that cannot be read, which come last."""
    unread = dict(headers)
    for sequence, assessment in each_assessment(connection, headers):
        yield Alert.of(unread.pop(sequence), assessment)
    for header in unread.values():
        yield Alert.of(header, None)
