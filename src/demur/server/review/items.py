"""What one verdict decides, and where that stands now.

An approval releases any equal call of its episode, or any equal change. So those that are held are one item.
So are the copies of an alert that was assessed twice.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection, select

from demur import kinds
from demur.core.errors import InputError
from demur.core.kind import Kind
from demur.files.ledger_mark import last_restore
from demur.server.review import approving
from demur.server.review.listing import review_at
from demur.server.review.types import WAITING, Reason, Review
from demur.server.review.verdicts import PastVerdict, verdicts_where
from demur.store.approvals.keys import Keyring
from demur.store.approvals.signed import ApprovalStore, Verifier
from demur.store.ledger.chain import stamp
from demur.store.ledger.notes import Verdict
from demur.store.ledger.schema import entries, spent_approvals
from demur.store.ledger.service_schema import reviews, verdicts

_MOST_COPIES = 10_000
"""Within every database's limit on parameters."""


class Validity(StrEnum):
    VALID = "valid"
    PENDING = "pending"
    """Signed, but its file is not yet written, so it releases nothing yet."""
    SPENT = "spent"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True)
class SignedApproval:  # The API shows every field.
    id: str
    state: Validity
    approver: str | None
    expires: datetime | None
    """With `approver`, None if it can no longer be verified."""


class ReviewItem(NamedTuple):
    kind: Kind
    review: Review | None
    sequences: list[int]
    """The case that was asked about, then its copies."""
    waiting: int
    verdicts: list[PastVerdict]
    """Those that have not been undone."""
    signatures: list[SignedApproval]
    undone: list[PastVerdict]

    @property
    def history(self) -> list[PastVerdict]:
        return sorted([*self.verdicts, *self.undone], key=lambda each: each.note)

    @property
    def has_run(self) -> bool:
        return self.kind.is_call and any(each.state is Validity.SPENT for each in self.signatures)

    @property
    def standing(self) -> list[SignedApproval]:
        return [each for each in self.signatures if _stands(each, self.kind)]

    @property
    def approvers(self) -> set[str]:
        return {each.approver.casefold() for each in self.standing if each.approver}

    @property
    def needed(self) -> int:
        """How many people must approve, if the verdict in force is a signed approval."""
        return self.verdicts[-1].needed if self.verdicts else 0

    @property
    def state(self) -> str | None:
        """The review's, but `approved` only while that would release the case."""
        if self.review is None or self.review.state != Verdict.APPROVED.value or not self.needed:
            return self.review.state if self.review else None
        if self.has_run:
            return Validity.SPENT.value
        if len(self.approvers) >= self.needed:
            pending = any(each.state is Validity.PENDING for each in self.standing)
            return WAITING if pending else self.review.state
        latest = self.verdicts[-1].approvals
        expired = any(each.state is Validity.EXPIRED for each in self.signatures if each.id in latest)
        return (Validity.EXPIRED if expired else Validity.WITHDRAWN).value


def item_at(connection: Connection, sequence: int, home: Path) -> ReviewItem:
    kind = Kind(connection.scalars(select(entries.c.kind).where(entries.c.sequence == sequence)).one())
    review = review_at(connection, sequence)
    said = [each.said for each in verdicts_where(connection, verdicts.c.sequence == sequence)]
    own, undone = [each for each in said if not each.undone_by], [each for each in said if each.undone_by]
    waits = review is not None and review.state == WAITING
    item = ReviewItem(
        kind, review, [sequence], int(waits), own, _signatures(connection, own, kind, home), undone
    )
    if review and kind.is_event:  # A correction must reach the copies that the mistake reached.
        its_digest = select(reviews.c.digest).where(reviews.c.sequence == sequence).scalar_subquery()
        equal_alerts = select(reviews.c.sequence, reviews.c.state).where(reviews.c.digest == its_digest)
        found = connection.execute(equal_alerts.limit(_MOST_COPIES))
        spare = [at for at, state in found if state == review.state]
        return item._replace(sequences=list(dict.fromkeys([sequence, *spare])))
    if review is None or review.reason is not Reason.HELD or kind.is_event or not review.group:
        return item

    equal = select(reviews.c.sequence).where(reviews.c.group_key == review.group)
    notes, waiting = [each.note for each in own[-1:]], list[int]()
    if not item.has_run:  # A call that has run is over. One that is made again is decided anew.
        waiting += connection.scalars(equal.where(reviews.c.state == WAITING).limit(_MOST_COPIES))
        lately = equal.where(reviews.c.time > stamp(datetime.now(UTC) - kinds.of(kind).approval_lifetime))
        signed = verdicts_where(
            connection,
            verdicts.c.sequence.in_(lately),
            verdicts.c.approvals != "",
            verdicts.c.undone_by.is_(None),
        )
        others = [each.said for each in signed if each.said not in own]
        standing = [each for each in _signatures(connection, others, kind, home) if _stands(each, kind)]
        others = [each for each in others if any(found.id in each.approvals for found in standing)]
        notes += [each.note for each in (*own, *others) if _names_any(each, [*item.standing, *standing])]
        signatures = list({each.id: each for each in (*item.signatures, *standing)}.values())
        item = item._replace(verdicts=sorted([*own, *others]), signatures=signatures)
    decided = connection.scalars(select(verdicts.c.sequence).where(verdicts.c.note.in_(notes)))
    copies = list(dict.fromkeys([sequence, *waiting, *decided]))
    return item._replace(sequences=copies, waiting=max(item.waiting, len(waiting)))


def _names_any(said: PastVerdict, signatures: list[SignedApproval]) -> bool:
    return any(each.id in said.approvals for each in signatures)


def _stands(signature: SignedApproval, kind: Kind) -> bool:
    """A change's approval is spent on that very change, which it goes on covering."""
    covers_again = signature.state is Validity.SPENT and not kind.is_call
    return covers_again or signature.state in (Validity.VALID, Validity.PENDING)


def _signatures(
    connection: Connection, said: list[PastVerdict], kind: Kind, home: Path
) -> list[SignedApproval]:
    """As the gate would find them: from the files, the keys and the chain."""
    if not (ids := list(dict.fromkeys(name for each in said for name in each.approvals))):
        return []
    store, verifier = ApprovalStore(home), Verifier(Keyring(home).keys(), last_restore(home))
    unissued, now = approving.unissued(connection), datetime.now(UTC)
    spending = select(spent_approvals).where(spent_approvals.c.approval_id.in_(ids))
    spenders = {row.approval_id: row.case_digest for row in connection.execute(spending)}

    def signature(name: str) -> SignedApproval:
        approval, token = None, store.token(name)
        with suppress(InputError):
            approval = verifier.verify(token or unissued.get(name, ""))
        by_a_case = spenders.get(name, "").startswith("sha256:")
        if by_a_case and kind.is_call:
            state = Validity.SPENT
        elif approval is None or store.is_revoked(name) or (name in spenders and not by_a_case):
            state = Validity.WITHDRAWN
        elif approval.not_after <= now:
            state = Validity.EXPIRED
        else:
            state = Validity.SPENT if by_a_case else Validity.VALID if token else Validity.PENDING
        if approval is None:
            return SignedApproval(name, state, None, None)
        return SignedApproval(name, state, approval.approver, approval.not_after)

    return list(map(signature, ids))
