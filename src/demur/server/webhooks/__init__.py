"""Tells the operator's other systems what was decided. No address ever comes from a request or a record."""

from functools import partial
from pathlib import Path

from joserfc.jwk import OKPKey

from demur.core.case import Kind
from demur.core.errors import ConfigurationError
from demur.ledger import Ledger
from demur.review import outbox
from demur.review.terms import EventType
from demur.server.webhooks import decision_log
from demur.server.webhooks.courier import Courier, message
from demur.server.webhooks.destinations import Endpoint, LogFile
from demur.settings import Settings

LOG = "decision log"
"""No webhook can have this name, which has a space."""


def couriers(settings: Settings, ledger: Ledger, home: Path, key: OKPKey) -> list[Courier]:
    """One for each destination, so that a slow one delays no other."""
    found, wanted = [], {}
    if settings.decision_log:
        found.append(Courier(LOG, LogFile(settings.decision_log), ledger, decision_log.line))
        wanted[LOG] = outbox.Interest(list(EventType), list(Kind))
    with ledger.transaction() as book:  # The lock also keeps two servers from each making a secret.
        for name, webhook in settings.webhooks.items():
            if unknown := set(webhook.events) - set(EventType):
                raise ConfigurationError(
                    f"webhook {name}: there is no event {min(unknown)}; there are: {', '.join(EventType)}"
                )
            found.append(Courier(name, Endpoint(name, webhook, home), ledger, partial(message, key)))
            wanted[name] = outbox.Interest(webhook.events or list(EventType), webhook.kinds or list(Kind))
        outbox.subscribe(book.connection, wanted)
    return found
