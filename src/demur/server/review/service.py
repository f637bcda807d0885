"""Where reviewers work: the API and the pages both go through this.

The queue follows the ledger, and may be far behind it, as on the first start over a long one. A background task
calls `follow`. A request helps over a short way, and never a long one.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple, Self

from sqlalchemy import Connection, select

from demur.core.assessment import Assessment
from demur.core.errors import ConflictError, DemurError, NotFoundError, UnavailableError
from demur.gate import suspensions
from demur.gate.approving import people_needed
from demur.gate.suspensions import Suspension
from demur.server.review import admission, approving, follower, recalls, undo, verdicts
from demur.server.review.arrivals import review_row
from demur.server.review.items import ReviewItem, Validity, item_at
from demur.server.review.selection import Selection
from demur.server.review.types import Reason
from demur.server.review.verdicts import GivenVerdict, Release
from demur.settings import Settings
from demur.store.ledger import Ledger, Transaction
from demur.store.ledger.notes import RECORDED, Verdict
from demur.store.ledger.service_schema import reviews
from demur.store.ledger.stored import assessment_at, each_assessment, sequence_of

_VERDICTS_AT_ONCE = 500
"""Decisions wait for the same lock, so a large group is decided in parts."""
_NEAR_STRIDES = 4
"""Past this a page shows the queue as it stands, while the rest is followed behind it."""
_PATIENCE_SECONDS = 2.0


class VerdictResult(NamedTuple):
    """What a request recorded: nothing, if it only repeated what its reviewer had said."""

    notes: list[int]
    """The first is the verdict's id."""
    cases: int


class ReviewService:
    def __init__(
        self,
        ledger: Ledger,
        home: Path,
        audit_rate: float | None,
        hold_hours: float = 24,
        incident_minutes: float = 60,
    ) -> None:
        self.ledger, self.audit_rate = ledger, audit_rate
        self._home, self._hold = home, timedelta(hours=hold_hours)
        self.window = round(60 * incident_minutes)
        """Of an incident, in seconds."""
        self._following = threading.Lock()

    @classmethod
    def configured(cls, ledger: Ledger, home: Path, settings: Settings) -> Self:
        return cls(ledger, home, settings.audit_rate, settings.hold_hours, settings.incident_minutes)

    def follow(self) -> bool:
        """Do a stride of what the chain and the verdicts have left to do, and say whether there may be more."""
        more = self._stride()
        approving.issue(self.ledger, self._home)
        return more

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A snapshot whose queue holds what was decided a moment ago."""
        self._catch_up()
        with self.ledger.reading() as connection:
            yield connection

    def review(self, assessment_id: str) -> ReviewItem:
        sequence = self._followed(assessment_id)
        self._issue()
        with self.ledger.reading() as connection:
            return self.item(connection, sequence)

    def item(self, connection: Connection, sequence: int) -> ReviewItem:
        return item_at(connection, sequence, self._home)

    def decide(
        self, assessment_id: str, given: GivenVerdict, *, replace: bool = False, seen: int | None = None
    ) -> VerdictResult:
        """Nobody overrules a verdict unawares.

        A page says how far along the chain it had `seen`. Without that, differing needs `replace`.
        """
        sequence = self._followed(assessment_id)
        self._stride()  # For copies of a call that were held a moment ago.
        with self.ledger.transaction() as transaction:
            assessment = assessment_at(transaction.connection, sequence)
            item = self.item(transaction.connection, sequence)
            if seen is None:
                unseen = [] if replace else item.verdicts[-1:]
            else:
                unseen = [each for each in item.verdicts if each.note > seen]
            if differing := [each for each in unseen if each.verdict is not given.verdict]:
                said = differing[-1]
                raise ConflictError(f"{said.reviewer} has already given the verdict {said.verdict}")
            release = self._release(transaction, assessment, item, given)
            if _adds_nothing(item, given, release):
                return VerdictResult([], 0)
            if item.review is None:
                row = review_row(sequence, assessment, Reason.UNASKED)
                transaction.connection.execute(reviews.insert(), row)
            note = verdicts.record(transaction, item.sequences, given, release, self._hold)
        self._issue()
        return VerdictResult([note], len(item.sequences))

    def decide_group(self, selection: Selection, given: GivenVerdict) -> VerdictResult:
        """Decide the members that were waiting when the reviewer looked."""
        with self.ledger.reading() as connection:
            held_copy = selection.held_copy(connection)
        if held_copy is not None:
            return self.decide(held_copy, given, seen=selection.seen)
        notes, cases = list[int](), 0
        with self.ledger.reading() as connection:
            members = sorted(connection.scalars(selection.open_to(given)))
        for start in range(0, len(members) or 1, _VERDICTS_AT_ONCE):
            with self.ledger.transaction() as transaction:
                connection = transaction.connection
                if not notes and (differing := selection.differing(connection, given.verdict)):
                    said = differing[-1].said
                    raise ConflictError(
                        f"{said.reviewer} has already given some of these cases the verdict {said.verdict}"
                    )
                still_open = selection.open_to(given, among=members[start : start + _VERDICTS_AT_ONCE])
                if part := sorted(connection.scalars(still_open)):
                    continues = notes[0] if notes else 0
                    notes.append(verdicts.record(transaction, part, given, Release(), self._hold, continues))
                    cases += len(part)
        return VerdictResult(notes, cases)

    def record(self, transaction: Transaction, sequences: Sequence[int], given: GivenVerdict) -> None:
        """A verdict from elsewhere, on alerts that the queue has followed."""
        connection, first = transaction.connection, 0
        for start in range(0, len(sequences), _VERDICTS_AT_ONCE):
            part = sequences[start : start + _VERDICTS_AT_ONCE]
            known = set(connection.scalars(select(reviews.c.sequence).where(reviews.c.sequence.in_(part))))
            for sequence, assessment in list(each_assessment(connection, set(part) - known)):
                connection.execute(reviews.insert(), review_row(sequence, assessment, Reason.UNASKED))
                known.add(sequence)
            if known:
                note = verdicts.record(transaction, sorted(known), given, Release(), self._hold, first)
                first = first or note

    def undo(self, verdict_id: int, by: str) -> int:
        """Returns how many cases are as they were before it. One that has had a later verdict is left alone."""
        cases, after, more = 0, 0, True
        while more:
            with self.ledger.transaction() as transaction:
                connection = transaction.connection
                query = undo.undoable(connection, verdict_id, after)
                rows = connection.execute(query.limit(_VERDICTS_AT_ONCE)).all()
                for note in dict.fromkeys(row.note for row in rows):
                    sequences = [row.sequence for row in rows if row.note == note]
                    self._unsign(transaction, note, sequences[0])
                    undo.take_back(transaction, note, sequences, by, self._hold)
                cases, after = cases + len(rows), rows[-1].sequence if rows else after
                # In the same commit as the last cases, so that a small undo is all or nothing.
                more = len(rows) == _VERDICTS_AT_ONCE or (
                    cases > 0 and recalls.cancel(connection, verdict_id)
                )
        if not cases:
            raise NotFoundError("that verdict is not in force on any case; it may have been undone already")
        return cases

    def suspensions(self) -> list[Suspension]:
        with self.ledger.reading() as connection:
            return suspensions.in_force(connection)

    def lift_suspension(self, assessment_id: str, by: str) -> None:
        with self.ledger.transaction() as transaction:
            suspensions.lift(transaction, assessment_id, by)

    def _release(
        self, transaction: Transaction, assessment: Assessment, item: ReviewItem, given: GivenVerdict
    ) -> Release:
        """Sign or withdraw. No more people sign than are needed, or each would release a call once more."""
        if given.verdict is not Verdict.APPROVED:
            # One that cannot be read just now may be readable again.
            for each in [*item.standing, *(each for each in item.signatures if each.approver is None)]:
                approving.withdraw(transaction, each.id, self._home)
            return Release()
        if not approving.is_signed_for(assessment):
            return Release()
        needed = people_needed(self.ledger, assessment, given.reviewer)
        if item.has_run:
            return Release(tuple(each.id for each in item.signatures), needed)
        standing, people = tuple(each.id for each in item.standing), item.approvers
        if len(people) >= needed or given.reviewer.casefold() in people:
            return Release(standing, needed, lacking=len(people) < needed)
        signed = approving.sign(transaction, assessment, given.reviewer, self._home)
        return Release((*standing, signed), needed, signed, lacking=len(people) + 1 < needed)

    def _unsign(self, transaction: Transaction, note: int, sequence: int) -> None:
        if signed := RECORDED.at(transaction.connection, note)[1].approval:
            signatures = self.item(transaction.connection, sequence).signatures
            if any(each.id == signed and each.state is Validity.SPENT for each in signatures):
                raise ConflictError("that approval has been used, which no undo can take back")
            approving.withdraw(transaction, signed, self._home)

    def _issue(self) -> None:
        # The verdict stands, and shows its approval as pending. `follow` tries again, and logs the cause.
        with suppress(DemurError):
            approving.issue(self.ledger, self._home)

    def _stride(self) -> bool:
        with self._following:
            more = follower.follow(self.ledger, self.audit_rate, self.window)
            more |= admission.index_old_groups(self.ledger)
            return recalls.step(self.ledger, follower.reached, self.window) or more

    def _catch_up(self) -> None:
        with self.ledger.reading() as connection:
            if not _is_near(follower.lag(connection)):
                return
        for _ in range(_NEAR_STRIDES):
            if not self._stride():
                break

    def _followed(self, assessment_id: str) -> int:
        """The assessment's sequence, once the queue has come that far."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            with self.ledger.reading() as connection:
                sequence = sequence_of(connection, assessment_id)
                behind = sequence - follower.reached(connection)
            if behind <= 0:
                return sequence
            if _is_near(behind):
                self._stride()
            elif time.monotonic() < deadline:
                time.sleep(0.1)
            else:
                raise UnavailableError(
                    f"the queue is catching up, and is {behind:,} entries short of that case; try again"
                )


def _is_near(behind: int) -> bool:
    return behind <= _NEAR_STRIDES * follower.STRIDE


def _adds_nothing(item: ReviewItem, given: GivenVerdict, release: Release) -> bool:
    """Whether this reviewer has said just that already, and nobody has differed since."""
    settles = item.waiting and not release.lacking
    if release.signed or settles:
        return False
    for said in reversed(item.verdicts):
        if said.verdict is not given.verdict:
            break
        if said.reviewer == given.reviewer and given.comment in ("", said.comment):
            return True
    return False
