"""Takes one destination's events from the outbox, at least once each."""

from collections.abc import Callable, Sequence
from typing import Protocol

import msgspec
from joserfc.jwk import OKPKey

from demur.core.assessment import JSON_FORMAT, Assessment
from demur.ledger import Ledger, receipts
from demur.ledger.stored import each_assessment
from demur.review import outbox
from demur.review.listing import Review, review_at
from demur.review.outbox import Failure, Letter

Compose = Callable[[Letter, Assessment, Review | None], bytes]


class Destination(Protocol):
    at_once: int

    def send(self, messages: Sequence[tuple[str, bytes]]) -> Sequence[Failure | None]:
        """Each message is an id and a body."""

    def close(self) -> None: ...


class Courier:
    def __init__(self, name: str, destination: Destination, ledger: Ledger, compose: Compose) -> None:
        self.name, self.close = name, destination.close
        self._destination, self._ledger, self._compose = destination, ledger, compose

    def deliver(self) -> bool:
        with self._ledger.reading() as connection:
            if not outbox.due(connection, self.name, 1):
                return False
        with self._ledger.transaction() as book:
            letters = outbox.claim(book.connection, self.name, self._destination.at_once)
        # Written now and not when posted: the outbox holds no evidence, and a late message has the latest verdict.
        with self._ledger.reading() as connection:
            bodies = {
                letter: self._compose(letter, assessment, review_at(connection, sequence))
                for sequence, assessment in each_assessment(connection, {each.sequence for each in letters})
                for letter in letters
                if letter.sequence == sequence
            }
        results: dict[Letter, Failure | None] = dict.fromkeys(
            letters, Failure("its assessment cannot be read")
        )
        sent = self._destination.send([(each.id, body) for each, body in bodies.items()])
        results.update(zip(bodies, sent, strict=True))
        with self._ledger.transaction() as book:
            outbox.settle(book.connection, results)
        return None in results.values()


def message(key: OKPKey, letter: Letter, assessment: Assessment, review: Review | None) -> bytes:
    """A webhook's body."""
    data = {
        "assessment": assessment.to_dict(),
        "review": review and review._asdict(),
        "receipt": receipts.make(assessment, key),
    }
    heading = {"demur_event": JSON_FORMAT, "id": letter.id, "type": letter.type, "timestamp": letter.time}
    return msgspec.json.encode(heading | {"data": data})
