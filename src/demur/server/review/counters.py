"""The rows that sum up the queue's entries and groups, as one transaction reads and changes them."""

from collections.abc import Iterable
from math import log2
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Connection, Table, select

from demur.store.ledger.driver import insert

MOST_RULES, MOST_HOSTS = 16, 4
"""More of either adds nothing to an entry's rank."""
_BELOW_ALL = 1000
_AT_ONCE = 500


class EntryRow(Struct):
    key: str
    kind: str
    reason: str
    shadow: bool = False
    open: bool = False
    waiting: int = 0
    groups: int = 0
    urgency: float = -1
    worst: int = 0
    rank: float = 0
    latest: int = 0
    first: int = 0
    last: int = 0
    rules: str = ""
    hosts: str = ""
    links: int = 0
    merged_into: str | None = None

    def take_in(self, other: "GroupRow | EntryRow") -> None:
        """All but the count of what waits in it."""
        rules, hosts = (other.rules, other.hosts) if isinstance(other, EntryRow) else (other.rule, other.host)
        if other.urgency > self.urgency:
            self.urgency, self.worst = other.urgency, other.worst
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.rules, self.hosts = (
            _union(self.rules, rules or "", MOST_RULES),
            _union(self.hosts, hosts, MOST_HOSTS),
        )

    def settle(self) -> None:
        """Its worst case sets its rank, so no company lowers that. Many rules and hosts raise it; volume does not."""
        self.open = self.waiting > 0
        if self.shadow:
            self.rank = self.urgency - _BELOW_ALL
        else:
            rules, hosts = (max(1, len(each.split())) for each in (self.rules, self.hosts))
            self.rank = self.urgency + log2(rules) + log2(hosts) / 2


class GroupRow(Struct):
    key: str
    entry: str
    rule: str | None = None
    host: str = ""
    severity: int = 0
    size: int = 0
    waiting: int = 0
    urgency: float = -1
    worst: int = 0
    newest: int = 0
    first: int = 0
    last: int = 0


_Row = TypeVar("_Row", EntryRow, GroupRow)


class Rows(dict[str, _Row], Generic[_Row]):
    """By key. Nothing is written until `save`."""

    def __init__(self, connection: Connection, table: Table, form: type[_Row]) -> None:
        self._connection, self._table = connection, table
        self._form: type[_Row] = form

    def load(self, keys: Iterable[str]) -> None:
        wanted = [key for key in set(keys) if key not in self]
        for start in range(0, len(wanted), _AT_ONCE):
            query = select(self._table).where(self._table.c.key.in_(wanted[start : start + _AT_ONCE]))
            self.update({row.key: self._form(*row) for row in self._connection.execute(query)})

    def save(self) -> None:
        for each in self.values():
            if isinstance(each, EntryRow):
                each.settle()
        changes = ", ".join(f'"{name}" = excluded."{name}"' for name in self._form.__struct_fields__[1:])
        insert(self._connection, self._table, [astuple(each) for each in self.values()], changes)


def _union(known: str, more: str, most: int) -> str:
    return known if more in known else " ".join(list(dict.fromkeys([*known.split(), *more.split()]))[:most])
