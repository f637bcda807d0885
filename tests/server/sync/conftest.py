from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from demur.server.review.service import ReviewService
from demur.server.review.verdicts import GivenVerdict
from demur.siem import http
from demur.store.ledger import Ledger
from demur.store.ledger.notes import Verdict
from tests.siem.servers import SERVERS

ROUTINE = "session opened for user backup"


class Soc:
    """A SIEM in which analysts have called rule 5501's usual alerts benign, and the commands that sync with it."""

    def __init__(self, siem, demur, home):
        self.siem, self.demur, self.home = siem, demur, home
        self._numbers, self._start = count(), datetime.now(UTC) - timedelta(days=3)
        for host in ("db-1", "web-1") * 3:
            siem.judge(self.add(host=host), "benign")
        self.past = set(siem.closed)

    def add(self, text=ROUTINE, rule="5501", host="db-1", **more):
        """Hours apart, so that none is a burst."""
        number = next(self._numbers)
        time = self._start + timedelta(hours=2 * number)
        more = {"arrived": datetime.now(UTC)} | more
        self.siem.add(f"a{number}", time=time, rule=rule, host=host, text=text, **more)
        return f"a{number}"

    def odd(self, **more):
        return self.add("reverse shell spawned by www-data", rule="9001", **more)

    def sync(self, *flags, code=0):
        run = self.demur("sync", *flags)
        assert run.code == code, run.err
        return run

    @property
    def closed(self):
        return self.siem.closed - self.past

    def assessment(self, alert):
        with Ledger(self.home) as ledger:
            return ledger.get(alert)

    def reviews(self, ledger):
        return ReviewService(ledger, self.home, audit_rate=0)

    def review(self, alert):
        with Ledger(self.home) as ledger:
            return self.reviews(ledger).review(self.assessment(alert).id)

    def decide(self, alert, verdict):
        with Ledger(self.home) as ledger:
            given = GivenVerdict(Verdict(verdict), "analyst")
            return self.reviews(ledger).decide(self.assessment(alert).id, given, replace=True).notes[0]

    def undo(self, verdict_id):
        with Ledger(self.home) as ledger:
            self.reviews(ledger).undo(verdict_id, "analyst")


@pytest.fixture
def open_soc(demur, home, monkeypatch):
    monkeypatch.setenv("DEMUR_AUDIT_RATE", "0")
    monkeypatch.setattr(http, "PAUSES", (0, 0))
    with ExitStack() as stack:

        def start(product="elastic"):
            siem = stack.enter_context(SERVERS[product]())
            variables = {f"DEMUR_{name.upper()}": value for name, value in siem.settings.items()}
            for name, value in (variables | siem.environment).items():
                monkeypatch.setenv(name, value)
            return Soc(siem, demur, home)

        yield start


@pytest.fixture
def soc(open_soc):
    return open_soc()
