"""The queue follows the ledger, and may be far behind it, as on the first start over a long one."""

import time

from sqlalchemy import Connection, select
from starlette.exceptions import HTTPException

from demur.server.review import follower
from demur.server.review.service import ReviewService
from demur.store.ledger import chain
from demur.store.ledger.schema import entries
from demur.store.ledger.stored import sequence_of

PATIENCE_SECONDS = 2.0

_NEAR_STRIDES = 4
_LAST_DECISION = (
    select(entries.c.sequence)
    .where(entries.c.kind.not_in(chain.BOOKKEEPING))
    .order_by(entries.c.sequence.desc())
    .limit(1)
)


def queue_lag(connection: Connection) -> int:
    """How many entries lie between the queue's place and the last decision."""
    return max(0, (connection.scalar(_LAST_DECISION) or 0) - follower.reached(connection))


class FollowingReviewService(ReviewService):
    """Its queue is kept up by a background task. A request helps it over a short way, and never a long one."""

    def _catch_up(self) -> None:
        with self.ledger.reading() as connection:
            near = _is_near(queue_lag(connection))
        if near:
            super()._catch_up()

    def _followed(self, assessment_id: str) -> int:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not _is_near(way := self._way_to(assessment_id)):
            if time.monotonic() >= deadline:
                problem = f"the queue is catching up, and is {way:,} entries short of that case; try again"
                raise HTTPException(503, problem, {"Retry-After": "5"})
            time.sleep(0.1)
        return super()._followed(assessment_id)

    def _way_to(self, assessment_id: str) -> int:
        with self.ledger.reading() as connection:
            return sequence_of(connection, assessment_id) - follower.reached(connection)


def _is_near(way: int) -> bool:
    return way <= _NEAR_STRIDES * follower.STRIDE
