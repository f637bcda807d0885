"""A loopback SIEM with a connector to it."""

import threading
from datetime import UTC, datetime, timedelta

from demur.kinds.alerts.reading.reader import Reader
from demur.settings import Settings
from demur.siem.interface import CLOSED, REOPENED, Ground
from demur.siem.products import connect
from tests.siem.servers import Down

START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
MINUTE = timedelta(minutes=1)
PAGE = 20
WHY, WHY_NOT = f"{CLOSED} as routine", f"{REOPENED} after an audit"


class Site:
    def __init__(self, server, **settings):
        self.server, self.stopping = server, threading.Event()
        self.connector = connect(Settings(**server.settings | settings), self.stopping)
        self.reader = Reader(formats=self.connector.formats)

    def add(self, *names, **changes):
        for name in names:
            fields = {"time": START, "rule": "5710", "host": "web-01", "text": "The nightly backup ran"}
            self.server.add(name, **fields | changes)

    def open(self, since=START):
        return [alert for page in self.connector.open_since(since) for alert in page]

    def closed(self, since=START):
        return [alert for page in self.connector.closed_since(since) for alert in page]

    def get(self, name):
        (alert,) = self.connector.read([self.server.key(name)])
        return alert

    def close(self, name, comment=WHY):
        return self.connector.close(self.get(name), Ground.ROUTINE, comment)

    def reopen(self, name, comment=WHY_NOT):
        return self.connector.reopen(self.get(name), comment)

    def keys(self, *names):
        return [self.server.key(name) for name in names]


def ids(alerts):
    return [alert.id for alert in alerts]


def at_request(number, fault):
    """A fault that begins with that request, counted from 0. From then on the server is down."""
    seen = []

    def choose(request):
        seen.append(request)
        return None if len(seen) <= number else fault if len(seen) == number + 1 else Down()

    return choose
