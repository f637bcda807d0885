"""Statements that SQLAlchemy writes once and the driver runs.

Executing through SQLAlchemy costs several times what SQLite then does, and a tool call waits for each.
Values must be text, bytes or integers, since nothing converts them.
"""

from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, Dialect, Select, Table


def fetch(connection: Connection, query: Select[*tuple[Any, ...]], **values: object) -> Sequence[Any]:
    text, order, constants = _compiled(query, connection.dialect)
    values = constants | values
    with closing(connection.connection.cursor()) as cursor:
        cursor.execute(text, [values[name] for name in order])
        return cursor.fetchall()


def insert(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row is in column order."""
    with closing(connection.connection.cursor()) as cursor:
        cursor.executemany(_insertion(table, connection.dialect), rows)


def upsert(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]], update: str) -> None:
    """Like `insert`, but a row whose key is taken gets `update`. Both databases spell that alike."""
    if rows:
        key = ", ".join(f'"{column.name}"' for column in table.primary_key)
        statement = f"{_insertion(table, connection.dialect)} ON CONFLICT ({key}) DO UPDATE SET {update}"
        with closing(connection.connection.cursor()) as cursor:
            cursor.executemany(statement, rows)


@lru_cache(maxsize=128)
def _compiled(query: Select[*tuple[Any, ...]], dialect: Dialect) -> tuple[str, Sequence[str], dict[str, Any]]:
    compiled = query.compile(dialect=dialect)
    return compiled.string, compiled.positiontup or (), compiled.params


@lru_cache(maxsize=16)
def _insertion(table: Table, dialect: Dialect) -> str:
    return str(table.insert().compile(dialect=dialect))
