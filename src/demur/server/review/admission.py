"""Cases entering and leaving the queue, and the counters that must follow them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import cache
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Row, bindparam, literal, select

from demur.server.review import search, tallies
from demur.server.review.arrivals import Arrival, time_of, traits_of
from demur.server.review.counters import MOST_HOSTS, MOST_RULES, EntryRow, GroupRow, Rows
from demur.server.review.incidents import Incidents
from demur.server.review.names import digest
from demur.server.review.types import WAITING, Reason
from demur.store.ledger import Ledger
from demur.store.ledger.driver import Placeholders, Query, fetch_among, insert
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import memberships, queue_entries, review_groups, reviews
from demur.store.ledger.stored import each_assessment

STRIDE = 500

Reviews = Sequence[Row[*tuple[Any, ...]]]
"""Rows of `reviews`, each with its `id` and `kind`."""

REVIEWS = select(reviews, entries.c.id, entries.c.kind).join(entries)
_COLUMNS = reviews.c.keys()
_WORST = (
    select(reviews.c.sequence)
    .where(reviews.c.group_key == bindparam("key"), reviews.c.state == WAITING)
    .order_by(reviews.c.urgency.desc())
    .limit(1)
)


def enqueue(connection: Connection, arrivals: Sequence[Arrival], window: int) -> None:
    """`window` is that of an incident, in seconds."""
    if not arrivals:
        return
    originals = _originals(connection, {each.review["digest"] for each in arrivals})
    queued, groups = _counters(connection)
    queued.load(each.entry for each in arrivals if each.entry)
    incidents = Incidents(connection, queued, window, [each for each in arrivals if each.entry is None])
    rows, placed = [], defaultdict[str, list[Arrival]](list)
    group_key, entry_of = cache(digest), {}
    for arrival in arrivals:
        row = dict(arrival.review)
        rows.append(row)
        if original := originals.get(row["digest"]):
            row |= original | {"spare": True}
            continue
        if arrival.entry is None:
            entry = incidents.place(arrival)
        else:
            new = EntryRow(arrival.entry, arrival.kind, row["reason"], arrival.shadow)
            entry = queued.setdefault(arrival.entry, new)
        if entry.key != row["group_key"]:
            row["group_key"] = group_key(entry.key, row["group_key"])
        row["joined"] = entry.latest = max(row["sequence"], entry.latest + 1)
        if not entry.waiting:
            entry.first = entry.last = arrival.time
        entry.waiting += 1
        entry.first, entry.last = min(entry.first, arrival.time), max(entry.last, arrival.time)
        if row["urgency"] > entry.urgency or row["group_key"] not in placed:
            entry.take_in(_group_of([arrival], row["group_key"], entry.key))
        placed[row["group_key"]].append(arrival)
        entry_of[row["group_key"]] = entry.key
        if row["digest"]:
            originals[row["digest"]] = {"group_key": row["group_key"], "joined": row["joined"]}

    groups.load(placed)
    new_words = {key: members[0].traits.words for key, members in placed.items() if key not in groups}
    for key, members in placed.items():
        added = _group_of(members, key, entry_of[key])
        if (group := groups.setdefault(key, added)) is not added:
            _add_to(group, added)
    for key in new_words:
        _surviving(queued, groups[key].entry).groups += 1
    groups.save()
    queued.save()
    incidents.save()
    insert(connection, memberships, [(groups[key].entry, key, 0) for key in new_words])
    for absorbed, kept, since in incidents.merges:
        moving = review_groups.c.entry == absorbed
        joining = select(literal(kept), review_groups.c.key, literal(since)).where(moving)
        connection.execute(memberships.insert().from_select(memberships.c.keys(), joining))
        connection.execute(review_groups.update().where(moving).values(entry=kept))
    search.index(connection, new_words)
    insert(connection, reviews, [tuple(map(row.get, _COLUMNS)) for row in rows])
    tallies.count_queued(connection, [row["sequence"] for row in rows])
    kinds = [each.kind for each, row in zip(arrivals, rows, strict=True) if not row["spare"]]
    _tally(connection, tallies.QUEUED, kinds)


def release(connection: Connection, left: Reviews) -> None:
    """Take account of reviews that no longer wait. `left` has them as they were."""
    counted = [row for row in left if row.state == WAITING and row.reason != Reason.UNASKED and not row.spare]
    if not counted:
        return
    queued, groups = _counters(connection)
    groups.load(row.group_key for row in counted)
    queued.load(group.entry for group in groups.values())
    for key, count in Counter(row.group_key for row in counted).items():
        group = groups[key]
        group.waiting -= count
        queued[group.entry].waiting -= count
        if group.waiting:
            group.worst = connection.scalars(_WORST, {"key": key}).one()
    groups.save()
    for entry in queued.values():
        _recount(connection, entry)
    queued.save()
    _tally(connection, tallies.SETTLED, [row.kind for row in counted])
    _count_orphans(connection, {row.digest for row in counted})


def readmit(connection: Connection, returning: Reviews) -> None:
    """Take account of reviews that wait again. Pages that were loaded meanwhile do not cover them."""
    returning = [row for row in returning if row.reason != Reason.UNASKED]
    with_copies = reviews.c.sequence.in_([row.sequence for row in returning if row.digest])
    connection.execute(reviews.update().where(with_copies).values(spare=True))
    _count(connection, [row for row in returning if not row.digest])
    _count_orphans(connection, {row.digest for row in returning})
    own = select(review_groups.c.entry).where(review_groups.c.key.in_({row.group_key for row in returning}))
    latest = queue_entries.c.latest
    connection.execute(queue_entries.update().where(queue_entries.c.key.in_(own)).values(latest=latest + 1))
    of_entry = select(latest).where(
        review_groups.c.key == reviews.c.group_key, queue_entries.c.key == review_groups.c.entry
    )
    chosen = reviews.c.sequence.in_([row.sequence for row in returning])
    connection.execute(reviews.update().where(chosen).values(joined=of_entry.scalar_subquery()))


def index_old_groups(ledger: Ledger) -> bool:
    """Make a stride of the groups that an older ledger had searchable, and say whether there may be more."""
    unindexed = select(review_groups.c.key, review_groups.c.worst).where(review_groups.c.rule.is_(None))
    with ledger.reading() as connection:
        keys = {row.worst: row.key for row in connection.execute(unindexed.limit(STRIDE))}
        if not keys:
            return False
        cases = each_assessment(connection, keys)
        found = {keys[at]: (traits_of(each.inputs.case), time_of(each)) for at, each in cases}
    with ledger.transaction() as transaction:
        queued, groups = _counters(transaction.connection)
        groups.load(keys.values())
        queued.load(group.entry for group in groups.values())
        words = {}
        for group in [each for each in groups.values() if each.rule is None]:
            group.rule = ""  # One that cannot be read must not be tried for ever.
            if group.key in found:
                traits, time = found[group.key]
                entry, words[group.key] = queued[group.entry], traits.words
                group.rule, group.host, group.severity = traits.rule, traits.host, traits.severity
                group.first = group.last = entry.first = entry.last = time
                entry.take_in(group)
        groups.save()
        queued.save()
        search.index(transaction.connection, words)
    return len(keys) == STRIDE


def _counters(connection: Connection) -> tuple[Rows[EntryRow], Rows[GroupRow]]:
    return Rows(connection, queue_entries, EntryRow), Rows(connection, review_groups, GroupRow)


def _group_of(members: Sequence[Arrival], key: str, entry: str) -> GroupRow:
    traits, times, size = members[0].traits, [each.time for each in members], len(members)
    worst = max((each.review for each in members), key=itemgetter("urgency"))
    places = worst["sequence"], max(each.review["sequence"] for each in members)
    shared = traits.rule, traits.host, traits.severity
    return GroupRow(key, entry, *shared, size, size, worst["urgency"], *places, min(times), max(times))


def _add_to(group: GroupRow, added: GroupRow) -> None:
    if added.urgency > group.urgency or not group.waiting:
        group.urgency, group.worst = added.urgency, added.worst
    group.size, group.waiting = group.size + added.size, group.waiting + added.waiting
    group.first, group.last = min(group.first, added.first), max(group.last, added.last)
    group.newest = max(group.newest, added.newest)


def _surviving(queued: Rows[EntryRow], key: str) -> EntryRow:
    while successor := queued[key].merged_into:
        key = successor
    return queued[key]


def _originals(connection: Connection, digests: Collection[str | None]) -> dict[str, dict[str, Any]]:
    """Where the counted copy of each waits."""
    rows = fetch_among(connection, _with_digests, filter(None, digests))
    return {
        name: {"group_key": key, "joined": joined}
        for name, key, joined, state, spare in rows
        if state == WAITING and not spare
    }


def _with_digests(digests: Placeholders) -> Query:
    query = select(*reviews.c["digest", "group_key", "joined", "state", "spare"])
    return query.where(reviews.c.digest.in_(digests))


def _count_orphans(connection: Connection, digests: Collection[str | None]) -> None:
    """Of the copies of an alert that wait, one must be counted, or nobody would be shown them."""
    rows = connection.execute(REVIEWS.where(reviews.c.digest.in_([each for each in digests if each])))
    waiting = [row for row in rows if row.state == WAITING]
    counted = {row.digest for row in waiting if not row.spare}
    _count(connection, list({row.digest: row for row in waiting if row.digest not in counted}.values()))


def _count(connection: Connection, rows: Reviews) -> None:
    if not rows:
        return
    queued, groups = _counters(connection)
    groups.load(row.group_key for row in rows)
    lost = {row.group_key: row for row in rows if row.group_key not in groups}  # Decided in an older ledger.
    groups.update({key: GroupRow(key, key, newest=row.sequence) for key, row in lost.items()})
    queued.load(group.entry for group in groups.values())
    for key, row in lost.items():
        queued.setdefault(key, EntryRow(key, row.kind, row.reason, groups=1))
    insert(connection, memberships, [(key, key, 0) for key in lost])
    for row in rows:
        group = groups[row.group_key]
        entry, alone = queued[group.entry], GroupRow("", "", waiting=1, first=group.first, last=group.last)
        alone.urgency, alone.worst, alone.newest = row.urgency, row.sequence, row.sequence
        _add_to(group, alone)
        group.size = max(group.size, group.waiting)
        entry.take_in(group)
        entry.waiting, entry.latest = entry.waiting + 1, max(entry.latest, row.sequence)
    chosen = reviews.c.sequence.in_([row.sequence for row in rows])
    connection.execute(reviews.update().where(chosen).values(spare=False))
    groups.save()
    queued.save()
    _tally(connection, tallies.QUEUED, [row.kind for row in rows])


def _recount(connection: Connection, entry: EntryRow) -> None:
    """An emptied entry keeps its `worst`, for a page that still shows it."""
    entry.urgency, entry.rules, entry.hosts = -1, "", ""
    if not entry.waiting:
        return
    own = review_groups.c.entry == entry.key, review_groups.c.waiting > 0
    worst = select(*review_groups.c["urgency", "worst"]).where(*own).order_by(review_groups.c.urgency.desc())
    entry.urgency, entry.worst = connection.execute(worst.limit(1)).one()
    entry.rules, entry.hosts = (
        " ".join(connection.scalars(select(column).where(*own, column != "").distinct().limit(most)))
        for column, most in ((review_groups.c.rule, MOST_RULES), (review_groups.c.host, MOST_HOSTS))
    )


def _tally(connection: Connection, name: str, kinds: Sequence[str]) -> None:
    today = datetime.now(UTC).date().isoformat()
    tallies.add(connection, Counter((today, kind, name) for kind in kinds))
