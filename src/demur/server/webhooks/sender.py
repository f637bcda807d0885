"""Takes one destination's events from the outbox, at least once each."""

from pathlib import Path

from joserfc.jwk import OKPKey

from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.server.review import outbox
from demur.server.review.listing import review_at
from demur.server.review.outbox import Failure
from demur.server.review.types import EventType
from demur.server.webhooks.destinations import Endpoint, LogFile
from demur.settings import Settings
from demur.store.ledger import Ledger
from demur.store.ledger.stored import each_assessment

LOG = "decision log"
"""No webhook can have this name, which has a space."""


class WebhookSender:
    def __init__(self, name: str, destination: Endpoint | LogFile, ledger: Ledger) -> None:
        self.name, self.close = name, destination.close
        self._destination, self._ledger = destination, ledger

    def deliver(self) -> bool:
        with self._ledger.reading() as connection:
            if not outbox.due(connection, self.name, 1):
                return False
        with self._ledger.transaction() as transaction:
            events = outbox.claim(transaction.connection, self.name, self._destination.at_once)
        # Written now and not when posted: the outbox holds no evidence, and a late message has the latest verdict.
        with self._ledger.reading() as connection:
            bodies = {
                event: self._destination.body(event, assessment, review_at(connection, sequence))
                for sequence, assessment in each_assessment(connection, {each.sequence for each in events})
                for event in events
                if event.sequence == sequence
            }
        failures = self._destination.send([(each.id, body) for each, body in bodies.items()])
        sent = dict(zip(bodies, failures, strict=True))
        results = {each: sent.get(each, Failure("its assessment cannot be read")) for each in events}
        with self._ledger.transaction() as transaction:
            outbox.settle(transaction.connection, results)
        return None in results.values()


def senders(settings: Settings, ledger: Ledger, home: Path, key: OKPKey) -> list[WebhookSender]:
    """One for each destination, so that a slow one delays no other."""
    found, wanted = [], {}
    if settings.decision_log:
        found.append(WebhookSender(LOG, LogFile(settings.decision_log), ledger))
        wanted[LOG] = outbox.Interest(list(EventType), list(Kind))
    with ledger.transaction() as transaction:  # The lock also keeps two servers from each making a secret.
        for name, webhook in settings.webhooks.items():
            if unknown := set(webhook.events) - set(EventType):
                raise ConfigurationError(
                    f"webhook {name}: there is no event {min(unknown)}; there are: {', '.join(EventType)}"
                )
            found.append(WebhookSender(name, Endpoint(name, webhook, home, key), ledger))
            wanted[name] = outbox.Interest(webhook.events or list(EventType), webhook.kinds or list(Kind))
        outbox.subscribe(transaction.connection, wanted)
    return found
