import html
import re
from datetime import date
from itertools import count

import pytest

from demur.gate.builder import build
from demur.server.report import figures, follower, period
from demur.server.review.service import ReviewService
from demur.server.review.verdicts import GivenVerdict
from demur.settings import load_settings
from demur.store.ledger.notes import Verdict

# Closes whatever is of low severity, so that these tests need no judge.
POLICY = """
@id("noise") permit (principal, action == Action::"proceed", resource)
when { resource has severity && resource.severity == 2 };
"""


class Soc:
    """A gate with no server, and its analysts."""

    def __init__(self, home, **settings):
        self.pipeline = build(load_settings(**settings))
        self.ledger, self._ids = self.pipeline.ledger, count()
        self.reviews = ReviewService(self.ledger, home, settings.get("audit_rate", 0))

    def record(self, rule="100", day=5, host="web-1", level=5, title="Noise", **more):
        return {
            "id": f"1700000000.{next(self._ids)}",
            "timestamp": f"2026-01-{day:02}T10:00:00.000+0000",
            "rule": {"id": rule, "level": level, "description": title},
            "agent": {"id": "001", "name": host},
            "manager": {"name": "wazuh"},
            "decoder": {"name": "sshd"},
            "location": "/var/log/auth.log",
            "full_log": "session opened",
        } | more

    def assess(self, records):
        return self.pipeline.assess([self.pipeline.reader.case(each) for each in records])

    def closes(self, times=1, **fields):
        return self.assess([self.record(**fields) for _ in range(times)])

    def holds(self, times=1, **fields):
        return self.closes(times, level=12, **fields)

    def says(self, verdict, *assessments, comment=""):
        for each in assessments:
            self.reviews.decide(each.id, GivenVerdict(Verdict(verdict), "analyst", comment), replace=True)

    def report(self, since=date(2026, 1, 1)):
        while follower.follow(self.ledger):
            pass
        with self.ledger.reading() as connection:
            return figures.report(connection, period.resolve(connection, since))


@pytest.fixture
def start_soc(home, tmp_path):
    (policy := tmp_path / "policy.cedar").write_text(POLICY)
    started = []

    def start(**settings):
        started.append(Soc(home, **{"policy": policy} | settings))
        return started[-1]

    yield start
    for each in started:
        each.pipeline.close()


@pytest.fixture
def soc(start_soc):
    return start_soc()


@pytest.fixture
def words():
    """What a reader sees of some HTML."""
    return lambda page: " ".join(
        html.unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", str(page))).split()
    )
