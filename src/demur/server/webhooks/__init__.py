"""Tells the operator's other systems what was decided. No address ever comes from a request or a record."""

from functools import partial
from pathlib import Path

from joserfc.jwk import OKPKey

from demur.core.errors import ConfigurationError
from demur.core.kind import Kind
from demur.server.review import outbox
from demur.server.review.types import EventType
from demur.server.webhooks import decision_log
from demur.server.webhooks.destinations import Endpoint, LogFile
from demur.server.webhooks.sender import WebhookSender, message
from demur.settings import Settings
from demur.store.ledger import Ledger

LOG = "decision log"
"""No webhook can have this name, which has a space."""


def senders(settings: Settings, ledger: Ledger, home: Path, key: OKPKey) -> list[WebhookSender]:
    """One for each destination, so that a slow one delays no other."""
    found, wanted = [], {}
    if settings.decision_log:
        found.append(WebhookSender(LOG, LogFile(settings.decision_log), ledger, decision_log.line))
        wanted[LOG] = outbox.Interest(list(EventType), list(Kind))
    with ledger.transaction() as transaction:  # The lock also keeps two servers from each making a secret.
        for name, webhook in settings.webhooks.items():
            if unknown := set(webhook.events) - set(EventType):
                raise ConfigurationError(
                    f"webhook {name}: there is no event {min(unknown)}; there are: {', '.join(EventType)}"
                )
            found.append(WebhookSender(name, Endpoint(name, webhook, home), ledger, partial(message, key)))
            wanted[name] = outbox.Interest(webhook.events or list(EventType), webhook.kinds or list(Kind))
        outbox.subscribe(transaction.connection, wanted)
    return found
