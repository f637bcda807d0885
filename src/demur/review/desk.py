"""Where reviewers work: the API and the pages both go through this."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, select

from demur.core.errors import NotFoundError
from demur.gate import suspensions
from demur.gate.suspensions import Suspension
from demur.ledger import Book, Ledger
from demur.ledger.review_schema import reviews
from demur.ledger.stored import assessment_at, sequence_of
from demur.ledger.verdicts import Verdict
from demur.policy import Policy
from demur.review import follower, queue, verdicts
from demur.review.approving import Signatory, is_spent
from demur.review.listing import Review, review_at
from demur.review.terms import WAITING, ConflictError, Reason
from demur.review.verdicts import GivenVerdict

_VERDICTS_AT_ONCE = 500
"""Decisions wait for the same lock, so a large group is decided in parts."""
_STRIDES_FOR_A_READER = 4
"""Past this a page shows the queue as it stands, while the rest is followed behind it."""


class Desk:
    def __init__(self, ledger: Ledger, home: Path, audit_rate: float) -> None:
        self.ledger, self.audit_rate = ledger, audit_rate
        self._home = home
        self._following = threading.Lock()

    def follow(self) -> bool:
        """Bring the queue one stride nearer the end of the chain, and say whether there may be more."""
        with self._following:
            return follower.follow(self.ledger, self.audit_rate)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A snapshot whose queue holds what was decided a moment ago."""
        for _ in range(_STRIDES_FOR_A_READER):
            if not self.follow():
                break
        with self.ledger.reading() as connection:
            yield connection

    def review(self, assessment_id: str) -> Review | None:
        sequence = self._followed(assessment_id)
        with self.ledger.reading() as connection:
            return review_at(connection, sequence)

    def decide(self, assessment_id: str, given: GivenVerdict, *, replace: bool = False) -> Review:
        """Saying the same again changes nothing. Saying otherwise needs `replace`."""
        sequence = self._followed(assessment_id)
        with Signatory(given.reviewer, self._home) as signatory, self.ledger.transaction() as book:
            earlier = review_at(book.connection, sequence)
            if earlier is None:
                row = queue.review_row(sequence, assessment_at(book.connection, sequence), Reason.UNASKED)
                book.connection.execute(reviews.insert(), row)
            elif earlier.approval_id and given.verdict is Verdict.APPROVED:
                stands = earlier.reviewer == given.reviewer or is_spent(book, earlier.approval_id)
                if stands or not self._counts_approvers(assessment_id):
                    return earlier
            elif earlier.reviewer is not None and not replace:
                if earlier.state != given.verdict:
                    raise ConflictError(f"{earlier.reviewer} has already given the verdict {earlier.state}")
                return earlier
            verdicts.record(book, [sequence], given, signatory)
            return cast("Review", review_at(book.connection, sequence))

    def decide_group(self, key: str, given: GivenVerdict, *, through: int, pattern: str | None = None) -> int:
        """Decide what still waits in a group, up to the member that the reviewer saw. Returns how many."""
        waiting = select(reviews.c.sequence).where(
            reviews.c.group_key == key, reviews.c.state == WAITING, reviews.c.sequence <= through
        )
        waiting = waiting if pattern is None else waiting.where(reviews.c.pattern == pattern)
        decided = 0
        with Signatory(given.reviewer, self._home) as signatory:
            while key.isalnum():
                with self.ledger.transaction() as book:
                    if not (part := book.connection.scalars(waiting.limit(_VERDICTS_AT_ONCE)).all()):
                        break
                    verdicts.record(book, part, given, signatory)
                decided += len(part)
        if not decided:
            raise NotFoundError("no case of that group is waiting")
        return decided

    def suspensions(self) -> list[Suspension]:
        with self.ledger.reading() as connection:
            return suspensions.in_force(Book(connection))

    def lift_suspension(self, assessment_id: str, by: str) -> None:
        with self.ledger.transaction() as book:
            if not suspensions.lift(book, assessment_id, by):
                raise NotFoundError("no suspension has that name")

    def _counts_approvers(self, assessment_id: str) -> bool:
        """Only then are a case's approvals spent together. Otherwise each would release it once more."""
        return "approvers" in Policy(self.ledger.configuration_of(assessment_id).policy).circumstances

    def _followed(self, assessment_id: str) -> int:
        """The assessment's sequence, once the queue has come that far."""
        while True:
            with self.ledger.reading() as connection:
                if follower.reached(connection) >= (sequence := sequence_of(connection, assessment_id)):
                    return sequence
            self.follow()
