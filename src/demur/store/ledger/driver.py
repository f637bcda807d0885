"""Statements that SQLAlchemy writes once and the driver runs.

Executing through SQLAlchemy costs several times what SQLite then does, and a tool call waits for each.
Values must be text, bytes or integers, since nothing converts them.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import BindParameter, Connection, Dialect, Select, Table, bindparam

Query = Select[*tuple[Any, ...]]
Placeholders = list[BindParameter[str]]

# Keeps a look-up within every database's limit on parameters.
_MOST_KEYS = 512
_KEYS = [f"key{n}" for n in range(_MOST_KEYS)]


def fetch(connection: Connection, query: Query, **values: object) -> Sequence[Any]:
    return _fetch(connection, query, values)


def fetch_among(
    connection: Connection,
    query: Callable[[Placeholders], Query],
    keys: Iterable[str | int],
    **values: object,
) -> list[Any]:
    """The rows for any number of keys. What `query` builds is cached, so it must be a module's own function."""
    wanted, rows = list(keys), list[Any]()
    for start in range(0, len(wanted), _MOST_KEYS):
        some = wanted[start : start + _MOST_KEYS]
        # Padded to a power of two, so that few statements are compiled.
        some += some[-1:] * ((1 << (len(some) - 1).bit_length()) - len(some))
        rows += _fetch(connection, _for_keys(query, len(some)), values | dict(zip(_KEYS, some, strict=False)))
    return rows


def insert(connection: Connection, table: Table, rows: Sequence[tuple[Any, ...]], update: str = "") -> None:
    """Each row is in column order. One whose key is taken gets any `update`, which both databases spell alike."""
    if rows:
        connection.connection.cursor().executemany(_insertion(table, connection.dialect, update), rows)


def _fetch(connection: Connection, query: Query, values: dict[str, object]) -> Sequence[Any]:
    text, order, constants = _compiled(query, connection.dialect)
    values = constants | values
    cursor = connection.connection.cursor()
    cursor.execute(text, [values[name] for name in order])
    return cursor.fetchall()


@lru_cache(maxsize=128)
def _for_keys(query: Callable[[Placeholders], Query], count: int) -> Query:
    return query([bindparam(name) for name in _KEYS[:count]])


@lru_cache(maxsize=256)
def _compiled(query: Query, dialect: Dialect) -> tuple[str, Sequence[str], dict[str, Any]]:
    compiled = query.compile(dialect=dialect)
    return compiled.string, compiled.positiontup or (), compiled.params


@lru_cache(maxsize=64)
def _insertion(table: Table, dialect: Dialect, update: str) -> str:
    statement = str(table.insert().compile(dialect=dialect))
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    return f"{statement} ON CONFLICT ({key}) DO UPDATE SET {update}" if update else statement
