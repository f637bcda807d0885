"""How far each follower of the chain has come."""

from sqlalchemy import Connection, select

from demur.store.ledger.driver import insert
from demur.store.ledger.service_schema import progress


def reached(connection: Connection, follower: str) -> int:
    return connection.scalar(select(progress.c.sequence).where(progress.c.name == follower)) or 0


def note(connection: Connection, follower: str, sequence: int) -> None:
    insert(connection, progress, [(follower, sequence)], '"sequence" = excluded."sequence"')
