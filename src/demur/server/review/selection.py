"""The members of a group that a reviewer had before them."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Select, false, select

from demur.core.kind import Kind
from demur.server.review.types import WAITING, Reason
from demur.server.review.verdicts import GivenVerdict, VerdictCount, verdicts_where
from demur.store.ledger.notes import Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews, verdicts


@dataclass(frozen=True)
class Selection:
    key: str
    through: int
    """The newest member that they saw."""
    pattern: str | None = None
    seen: int | None = None
    """How far along the chain they had seen. Without it, only what still waits is meant."""

    def open_to(self, given: GivenVerdict) -> Select[int]:
        """In order: what still waits, and what others have since decided alike, so that both words are kept."""
        said = verdicts.alias()
        own = select(said.c.note).where(
            said.c.sequence == reviews.c.sequence, said.c.reviewer == given.reviewer
        )
        if given.comment:
            own = own.where(said.c.comment == given.comment)
        alike = (reviews.c.state == given.verdict.value) & self._decided_since() & ~own.exists()
        members = select(reviews.c.sequence).where(*self._members(), (reviews.c.state == WAITING) | alike)
        return members.order_by(reviews.c.sequence)

    def differing(self, connection: Connection, verdict: Verdict) -> list[VerdictCount]:
        """The other verdicts that have since come into force on them."""
        members = select(reviews.c.sequence).where(
            *self._members(), self._decided_since(), reviews.c.state.not_in([WAITING, verdict.value])
        )
        return verdicts_where(
            connection, verdicts.c.sequence.in_(members), verdicts.c.verdict != verdict.value
        )

    def held_copy(self, connection: Connection) -> str | None:
        """Held calls and changes are decided as one item, through any copy that waits."""
        query = (
            select(entries.c.id, entries.c.kind, reviews.c.reason)
            .join_from(reviews, entries)
            .where(*self._members(), (reviews.c.state == WAITING) | self._decided_since())
        )
        found = connection.execute(query.limit(1)).first()
        return found.id if found and found.reason == Reason.HELD and not Kind(found.kind).is_event else None

    def _members(self) -> list[ColumnElement[bool]]:
        if not self.key.isalnum():
            return [false()]
        members = [reviews.c.group_key == self.key, reviews.c.sequence <= self.through]
        return members if self.pattern is None else [*members, reviews.c.pattern == self.pattern]

    def _decided_since(self) -> ColumnElement[bool]:
        if self.seen is None:
            return false()
        said = verdicts.alias()
        earlier = select(said.c.note).where(said.c.sequence == reviews.c.sequence, said.c.note <= self.seen)
        return reviews.c.reviewer.is_not(None) & ~earlier.exists()
