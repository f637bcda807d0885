"""Takes one destination's events from the outbox, at least once each."""

from collections.abc import Callable, Sequence
from typing import Protocol

import msgspec
from joserfc.jwk import OKPKey

from demur.core.assessment import Assessment
from demur.core.output import JSON_FORMAT
from demur.gate.exports import receipts
from demur.server.review import outbox
from demur.server.review.listing import Review, review_at
from demur.server.review.outbox import Failure, OutboxEvent
from demur.store.ledger import Ledger
from demur.store.ledger.stored import each_assessment

Compose = Callable[[OutboxEvent, Assessment, Review | None], bytes]


class Destination(Protocol):
    at_once: int

    def send(self, messages: Sequence[tuple[str, bytes]]) -> Sequence[Failure | None]:
        """Each message is an id and a body."""

    def close(self) -> None: ...


class WebhookSender:
    def __init__(self, name: str, destination: Destination, ledger: Ledger, compose: Compose) -> None:
        self.name, self.close = name, destination.close
        self._destination, self._ledger, self._compose = destination, ledger, compose

    def deliver(self) -> bool:
        with self._ledger.reading() as connection:
            if not outbox.due(connection, self.name, 1):
                return False
        with self._ledger.transaction() as transaction:
            outbox_events = outbox.claim(transaction.connection, self.name, self._destination.at_once)
        # Written now and not when posted: the outbox holds no evidence, and a late message has the latest verdict.
        with self._ledger.reading() as connection:
            bodies = {
                outbox_event: self._compose(outbox_event, assessment, review_at(connection, sequence))
                for sequence, assessment in each_assessment(
                    connection, {each.sequence for each in outbox_events}
                )
                for outbox_event in outbox_events
                if outbox_event.sequence == sequence
            }
        results: dict[OutboxEvent, Failure | None] = dict.fromkeys(
            outbox_events, Failure("its assessment cannot be read")
        )
        sent = self._destination.send([(each.id, body) for each, body in bodies.items()])
        results.update(zip(bodies, sent, strict=True))
        with self._ledger.transaction() as transaction:
            outbox.settle(transaction.connection, results)
        return None in results.values()


def message(key: OKPKey, outbox_event: OutboxEvent, assessment: Assessment, review: Review | None) -> bytes:
    """A webhook's body."""
    data = {
        "assessment": assessment.to_dict(),
        "review": review and review._asdict(),
        "receipt": receipts.make(assessment, key),
    }
    heading = {
        "demur_event": JSON_FORMAT,
        "id": outbox_event.id,
        "type": outbox_event.type,
        "timestamp": outbox_event.time,
    }
    return msgspec.json.encode(heading | {"data": data})
