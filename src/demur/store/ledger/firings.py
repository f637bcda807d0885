"""What recent alerts leave for later ones: how often rules fired, and who had holds. Names are kept as digests."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from hashlib import blake2b
from typing import NamedTuple

import msgspec
from sqlalchemy import BigInteger, Connection, bindparam, func, literal_column, select, union_all

from demur.store.ledger import schema
from demur.store.ledger.driver import Placeholders, Query, fetch_among, insert
from demur.store.ledger.schema import firings


class Hold(NamedTuple):
    name: str
    severity: int
    minute: int
    alert: str


def key(hour: int, subject: object) -> str:
    """The hour comes first, so that a stream's rows lie together and old ones are one range."""
    return f"{max(hour, 0):07x}{blake2b(msgspec.json.encode(subject), digest_size=10).hexdigest()}"


def read(connection: Connection, keys: Iterable[str]) -> dict[str, bytes]:
    return dict(fetch_among(connection, _firings_query, keys))


def write(connection: Connection, rows: Mapping[str, bytes]) -> None:
    insert(connection, firings, sorted(rows.items()), update="counts = excluded.counts")


def holds(
    connection: Connection, names: Iterable[str], *, least_severity: int, minutes: tuple[int, int], reach: int
) -> list[Hold]:
    """Those within these minutes, and the nearest on either side that is within reach."""
    bounds = {"least": least_severity, "first": minutes[0], "last": minutes[1]}
    bounds |= {"earliest": minutes[0] - reach, "latest": minutes[1] + reach}
    return [Hold(*row) for row in fetch_among(connection, _holds_query, names, **bounds)]


def add_holds(connection: Connection, new: Iterable[Hold]) -> None:
    """One row a minute at most, however many alerts a scan raises."""
    alerts: dict[tuple[str, int, int], str] = {}
    for name, severity, minute, alert in new:
        alerts[name, severity, minute] = "" if (name, severity, minute) in alerts else alert
    rows = sorted((*key, alert) for key, alert in alerts.items())
    update = "alert = CASE WHEN holds.alert = excluded.alert THEN holds.alert ELSE '' END"
    insert(connection, schema.holds, rows, update)


def forget(connection: Connection, before: datetime) -> None:
    """A digest of a rule or a host's name can be guessed, so these go with the evidence."""
    connection.execute(firings.delete().where(firings.c.key < f"{int(before.timestamp()) // 3600:07x}"))
    connection.execute(schema.holds.delete().where(schema.holds.c.minute < int(before.timestamp()) // 60))


def _firings_query(keys: Placeholders) -> Query:
    return select(firings).where(firings.c.key.in_(keys))


def _holds_query(names: Placeholders) -> Query:
    own = schema.holds.c
    chosen = own.name.in_(names), own.severity >= bindparam("least")
    first, last = bindparam("first", type_=BigInteger), bindparam("last", type_=BigInteger)
    sides = (
        (func.max(own.minute), (own.minute >= bindparam("earliest"), own.minute < first)),
        (func.min(own.minute), (own.minute > last, own.minute <= bindparam("latest"))),
    )
    nearest: Iterable[Query] = (
        select(own.name, own.severity, minute, literal_column("''"))
        .where(*chosen, *side)
        .group_by(own.name, own.severity)
        for minute, side in sides
    )
    within = select(schema.holds).where(*chosen, own.minute.between(first, last))
    return select(union_all(within, *nearest).subquery())
