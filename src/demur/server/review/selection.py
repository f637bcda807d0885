"""The members of an entry that a reviewer had before them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, Select, case, false, select, true

from demur.core.kind import Kind
from demur.server.review import parts
from demur.server.review.search import Search
from demur.server.review.types import WAITING, Reason
from demur.server.review.verdicts import GivenVerdict, VerdictCount, verdicts_where
from demur.store.ledger.notes import Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import memberships, queue_entries, review_groups, reviews, verdicts


@dataclass(frozen=True)
class Selection:
    key: str
    through: int
    """The entry's `latest` when they looked."""
    only: str | None = None
    """The id of one rule's or one variety's part."""
    seen: int | None = None
    """How far along the chain they had seen. Without it, only what still waits is meant."""
    search: Search = field(default_factory=Search)

    def open_to(self, given: GivenVerdict, among: Iterable[int] | None = None) -> Select[int]:
        """What still waits, and what others have since decided alike, so that both words are kept.

        `among` are cases that are already known to be members.
        """
        said = verdicts.alias()
        own = select(said.c.note).where(
            said.c.sequence == reviews.c.sequence,
            said.c.reviewer == given.reviewer,
            said.c.undone_by.is_(None),
        )
        if given.comment:
            own = own.where(said.c.comment == given.comment)
        alike = (reviews.c.state == given.verdict.value) & self._decided_since() & ~own.exists()
        chosen = self._members() if among is None else [reviews.c.sequence.in_(list(among))]
        # As a CASE, or SQLite would start from the index of states, and read all that waits.
        is_open = case((reviews.c.state == WAITING, true()), else_=alike)
        return select(reviews.c.sequence).where(*chosen, is_open)

    def differing(self, connection: Connection, verdict: Verdict) -> list[VerdictCount]:
        """The other verdicts that have since come into force on them."""
        members = select(reviews.c.sequence).where(
            *self._members(), self._decided_since(), reviews.c.state.not_in([WAITING, verdict.value])
        )
        return verdicts_where(
            connection,
            verdicts.c.sequence.in_(members),
            verdicts.c.verdict != verdict.value,
            verdicts.c.undone_by.is_(None),
        )

    def held_copy(self, connection: Connection) -> str | None:
        """Held calls and changes are decided as one item, through any copy that waits."""
        entry = connection.execute(select(queue_entries).where(queue_entries.c.key == self.key)).first()
        if entry is None or entry.reason != Reason.HELD or Kind(entry.kind).is_event:
            return None
        query = (
            select(entries.c.id)
            .join_from(reviews, entries)
            .where(*self._members(), (reviews.c.state == WAITING) | self._decided_since())
        )
        return connection.scalars(query.limit(1)).first()

    def _members(self) -> list[ColumnElement[bool]]:
        """As the entry was then, whatever has been merged into it, or it into, since."""
        groups = select(memberships.c.group_key).where(
            memberships.c.entry == self.key, memberships.c.since <= self.through
        )
        if narrowed := [*self.search.conditions(among_few=True), *parts.of_rule(self.only or "")]:
            groups = groups.join(review_groups, review_groups.c.key == memberships.c.group_key).where(
                *narrowed
            )
        members = [reviews.c.group_key.in_(groups), reviews.c.joined <= self.through]
        is_variety = self.only and not self.only.startswith(parts.RULE)
        return [*members, reviews.c.pattern == self.only] if is_variety else members

    def _decided_since(self) -> ColumnElement[bool]:
        if self.seen is None:
            return false()
        said = verdicts.alias()
        earlier = select(said.c.note).where(
            said.c.sequence == reviews.c.sequence, said.c.note <= self.seen, said.c.undone_by.is_(None)
        )
        return reviews.c.reviewer.is_not(None) & ~earlier.exists()
