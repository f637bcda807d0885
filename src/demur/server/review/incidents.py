"""Which incident an alert belongs to: the one that has seen its host, user or address within the window.

An alert that shares names with several incidents merges them, however late it comes. Two limits keep a busy
server or a proxy from chaining the whole estate: an incident lasts a day at most, and links by few names.
"""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import Connection, select

from demur.server.review.arrivals import Arrival
from demur.server.review.counters import EntryRow, Rows
from demur.server.review.names import Links, digest
from demur.store.ledger.driver import insert
from demur.store.ledger.service_schema import incident_links, queue_entries

MOST_LINKS = 32
_DAY = 24 * 3600
_AT_ONCE = 500
_UPDATE = '"first" = excluded."first", "last" = excluded."last", sequence = excluded.sequence'


class _Link(Struct):
    entry: str
    name: str
    first: int
    last: int
    sequence: int


class Incidents:
    """Places the alerts of one stride, under the write lock."""

    def __init__(
        self, connection: Connection, entries: Rows[EntryRow], window: int, alerts: Sequence[Arrival]
    ) -> None:
        self._connection, self._entries, self._window = connection, entries, window
        self._by_name = defaultdict[str, dict[str, _Link]](dict)
        self._by_entry = defaultdict[str, dict[str, _Link]](dict)
        self.merges: list[tuple[str, str, int]] = []
        """In order: the entry that was absorbed, the one that took it, and that one's `latest` by then."""
        self._plain: dict[tuple[Links, int], tuple[EntryRow, list[_Link]]] = {}
        """Where alerts with these names and this time go, and the links they renew, until anything else changes."""
        if alerts:
            self._load(alerts)

    def place(self, alert: Arrival) -> EntryRow:
        """A flood has many alerts in each second, and only the first need be worked out."""
        links, time = alike = alert.traits.links, alert.time
        if alike in self._plain:
            entry, renewed = self._plain[alike]
            for link in renewed:
                link.sequence = max(link.sequence, alert.review["sequence"])
            return entry
        near = {
            link.entry: self._entries[link.entry]
            for name in links.sought[: 2 * MOST_LINKS]
            for link in self._by_name[name].values()
            if link.first - self._window <= time <= link.last + self._window
        }
        # The narrowest first: an incident on the alert's own host tells more than a proxy's.
        found = sorted((each for each in near.values() if self._fits(time, each)), key=_narrowness)
        if found:
            entry = found[0]
        else:
            key = digest("incident", alert.review["sequence"])
            new = EntryRow(key, alert.kind, alert.review["reason"], first=time, last=time)
            entry = self._entries.setdefault(key, new)
        apart = []
        for other in found[1:]:
            names = self._by_entry[entry.key].keys() | self._by_entry[other.key].keys()
            if len(names) < MOST_LINKS and self._fits(time, entry, other):
                entry = self._merge(entry, other)
            else:
                apart.append(self._by_entry[other.key])
        for name in links.offered:
            # A name stays with the incident that could not be merged, or the chain would begin again here.
            has_room = entry.links < MOST_LINKS and not any(name in each for each in apart)
            if has_room or name in self._by_entry[entry.key]:
                self._add(_Link(entry.key, name, time, time, alert.review["sequence"]))
        own = self._by_entry[entry.key]
        renewed = [own[name] for name in links.offered if name in own]
        self._plain = {alike: (entry, renewed)} if len(found) == 1 else {}
        return entry

    def save(self) -> None:
        absorbed = [key for key, _, _ in self.merges]
        self._connection.execute(incident_links.delete().where(incident_links.c.entry.in_(absorbed)))
        rows = [astuple(link) for links in self._by_entry.values() for link in links.values()]
        insert(self._connection, incident_links, rows, _UPDATE)

    def _load(self, alerts: Sequence[Arrival]) -> None:
        names = list({name for each in alerts for name in each.traits.links.sought[: 2 * MOST_LINKS]})
        times = [each.time for each in alerts]
        near = select(incident_links.c.entry).where(
            incident_links.c.last >= min(times) - self._window,
            incident_links.c.first <= max(times) + self._window,
            select(queue_entries.c.open)
            .where(queue_entries.c.key == incident_links.c.entry)
            .scalar_subquery(),
        )
        for start in range(0, len(names), _AT_ONCE):
            keys = near.where(incident_links.c.name.in_(names[start : start + _AT_ONCE])).correlate(None)
            query = select(incident_links).where(incident_links.c.entry.in_(keys))
            for link in (_Link(*row) for row in self._connection.execute(query)):
                self._by_name[link.name][link.entry] = self._by_entry[link.entry][link.name] = link
        self._entries.load(self._by_entry)

    def _fits(self, time: int, *entries: EntryRow) -> bool:
        times = [time, *(end for each in entries for end in (each.first, each.last))]
        return max(times) - min(times) <= max(_DAY, self._window)

    def _add(self, link: _Link) -> None:
        own = self._by_entry[link.entry]
        known = self._by_name[link.name][link.entry] = own.setdefault(link.name, link)
        known.first, known.last = min(known.first, link.first), max(known.last, link.last)
        known.sequence = max(known.sequence, link.sequence)
        self._entries[link.entry].links = len(own)

    def _merge(self, one: EntryRow, other: EntryRow) -> EntryRow:
        """The one with fewer groups moves, so that no group moves often."""
        kept, absorbed = (one, other) if one.groups >= other.groups else (other, one)
        kept.take_in(absorbed)
        kept.waiting, kept.groups = kept.waiting + absorbed.waiting, kept.groups + absorbed.groups
        kept.latest = max(kept.latest, absorbed.latest) + 1
        absorbed.waiting, absorbed.rules, absorbed.hosts, absorbed.merged_into = 0, "", "", kept.key
        for link in self._by_entry.pop(absorbed.key).values():
            del self._by_name[link.name][absorbed.key]
            link.entry = kept.key
            self._add(link)
        self.merges.append((absorbed.key, kept.key, kept.latest))
        return kept


def _narrowness(entry: EntryRow) -> tuple[int, str]:
    return entry.links, entry.key
