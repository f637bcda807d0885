"""One home gives one answer: alone or in a batch, through the library, the command line or the service.

Seeded walks mix alerts, approvals, revocations, verdicts, suspensions and restarts under a moving clock, and
compare every decision with a naive gate. For a long run, set WALK_STEPS, such as to 100000.
"""

import json
import os
import random
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from demur import Gate, Scope
from demur.core.arbiter import arbitrate
from demur.gate.policy.engine import DEFAULT_POLICY
from demur.server.review.service import ReviewService
from demur.server.review.verdicts import GivenVerdict
from demur.store.approvals.keys import Keyring
from demur.store.approvals.signed import ApprovalStore, Grant
from demur.store.ledger import Ledger
from demur.store.ledger.notes import Verdict
from demur.store.ledger.stored import each_assessment
from tests.gate import naive_gate
from tests.gate.naive_gate import POLICY, ROUTINE, SEVERITIES, Alert, NaiveGate
from tests.support.records import json_lines

START = datetime(2026, 11, 17, tzinfo=UTC)
HOSTS = ("web-01", "db-01")
STEPS_IN_A_WALK = 100
WALKS = int(os.getenv("WALK_STEPS", "1200")) // STEPS_IN_A_WALK
LAPSES = [timedelta(minutes=each) for each in (1, 5, 29, 61, 239, 1500)]


class Walk(ExitStack):
    def __init__(self, seed, home, demur, monkeypatch):
        super().__init__()
        self.random, self.home, self.demur = random.Random(seed), home, demur
        self.now, self.lookup_takes = START, timedelta(0)
        self.model, self.alerts, self.decided = NaiveGate(), [], {}
        self.entries = [self.by_library] * 30 + [self.by_command_line]
        self._set_clock(monkeypatch)

        home.mkdir()
        self.settings = {"policy": home.parent / "policy.cedar", "history": home.parent / "past.jsonl"}
        self.settings["policy"].write_text(DEFAULT_POLICY.read_text() + POLICY)
        past = [
            Alert(f"past {rule} {host}", rule, host, START - timedelta(days=9))
            for rule in ROUTINE
            for host in HOSTS
        ]
        self.settings["history"].write_text(
            json_lines(*({"label": "benign", "record": each.record()} for each in past))
        )
        keyring = Keyring(home)
        keyring.create("approver")
        self.key, self.store = keyring.signing_key(), ApprovalStore(home)
        self.gate = self.enter_context(Gate(lookups=[self], **self.settings))
        self.ledger = self.enter_context(Ledger(home))
        self.review_service = ReviewService(self.ledger, home, audit_rate=0)

    def _set_clock(self, monkeypatch):
        class Clock(datetime):
            now = staticmethod(lambda zone: self.now)

        for module in "gate.builder", "store.ledger.transaction":
            monkeypatch.setattr(f"demur.{module}.datetime", Clock)

    def approvals_for(self, case):
        """A ticket system that has nothing, and may be slow to say so."""
        self.now, self.lookup_takes = self.now + self.lookup_takes, timedelta(0)
        return []

    def run(self):
        steps = {
            self.assess: 48,
            self.wait: 12,
            self.approve: 14,
            self.revoke: 4,
            self.judge: 14,
            self.lift: 6,
            self.restart: 2,
        }
        for step in self.random.choices(list(steps), list(steps.values()), k=STEPS_IN_A_WALK):
            step()
        assert self.ledger.verify().intact
        assert all(arbitrate(each.inputs) == each.decision for each in self.ledger.assessments())

    def assess(self):
        alerts = list(dict.fromkeys(self._alert() for _ in range(self.random.choice([1, 1, 2, 4]))))
        answers = self.random.choice(self.entries)(alerts)
        expected = self.model.assess(alerts, self.now)
        statuses = [
            "held" if each["status"] in ("objected", "undecided") else each["status"] for each in answers
        ]
        assert statuses == [each.status for each in expected], [each["reasons"] for each in answers]
        self.decided |= {
            answer["assessment_id"]: each for answer, each in zip(answers, expected, strict=True)
        }

    def by_library(self, alerts):
        self.lookup_takes = self.random.choice([timedelta(0)] * 4 + [timedelta(hours=2)])
        return [each.to_dict() for each in self.gate.assess_many(alert.record() for alert in alerts)]

    def by_command_line(self, alerts):
        (path := self.home.parent / "alerts.jsonl").write_text(
            json_lines(*(each.record() for each in alerts))
        )
        return self.demur(
            "assess", path, "--json", *(f"--{name}={file}" for name, file in self.settings.items())
        ).json

    def wait(self):
        self.now += self.random.choice(LAPSES)

    def approve(self):
        times = {"start": self.now - timedelta(minutes=10), "end": self.now + timedelta(hours=1)}
        grant = naive_gate.Grant(
            f"apr-{len(self.model.grants):016}", once=self.random.random() < 0.5, **times
        )
        if self.decided and self.random.random() < 0.7:
            name = self.random.choice(list(self.decided)[-4:])
            grant.alert = self.decided[name].alert
            own = {"scope": Scope(case=self.ledger.get(name).inputs.case.digest)}
        else:
            grant.host = self.random.choice(HOSTS)
            own = {"scope": Scope(targets=(grant.host,)), "not_before": grant.start}
        self.store.add(Grant(id=grant.id, not_after=grant.end, single_use=grant.once, **own), self.key)
        self.model.grants.append(grant)

    def revoke(self):
        if self.model.grants:
            grant = self.random.choice(self.model.grants[-3:])
            self.store.revoke(grant.id)
            grant.revoked = True

    def judge(self):
        attacks = [name for name, (_, verdict, _) in self.model.verdicts.items() if verdict == "malicious"]
        if names := list(self.decided)[-6:] + attacks * 4:
            name = self.random.choice(names)
            earlier = self.model.verdicts.get(name, (None, None))[1]
            verdict = self.random.choice(
                [each for each in ("benign", "malicious", "dismissed") if each != earlier]
            )
            copies = self.review_service.review(name).sequences
            self.review_service.decide(name, GivenVerdict(Verdict(verdict), "analyst"), replace=True)
            with self.ledger.reading() as connection:
                for _, copy in each_assessment(connection, copies):
                    assert self.decided[copy.id].alert == self.decided[name].alert
                    self.model.judge(copy.id, self.decided[copy.id], verdict, self.now)

    def lift(self):
        assert {each.rule for each in self.review_service.suspensions()} == self.model.suspended
        for suspension in self.review_service.suspensions()[:1]:
            self.review_service.lift_suspension(suspension.assessment_id, "analyst")
            self.model.lift(suspension.rule)

    def restart(self):
        self.gate.close()
        self.gate = self.enter_context(Gate(lookups=[self], **self.settings))

    def _alert(self):
        if self.alerts and self.random.random() < 0.35:
            return self.random.choice(self.alerts[-5:])
        self.now += timedelta(seconds=40)
        rule, host = self.random.choice(list(SEVERITIES)), self.random.choice(HOSTS)
        self.alerts.append(Alert(f"alert {len(self.alerts)}", rule, host, self.now))
        return self.alerts[-1]


@pytest.mark.parametrize("seed", range(WALKS))
def test_the_library_and_the_command_line_answer_as_the_naive_gate(seed, home, demur, monkeypatch):
    with Walk(seed, home, demur, monkeypatch) as walk:
        walk.run()


@pytest.mark.extra
@pytest.mark.parametrize("seed", range(max(WALKS // 20, 2)))
def test_so_does_the_service_beside_them(seed, home, demur, monkeypatch):
    pytest.importorskip("fastapi", reason="needs the server extra")
    from demur.server.tokens import Role, Tokens
    from tests.support.serving import running_server, submit

    with Walk(-1 - seed, home, demur, monkeypatch) as walk, running_server(**walk.settings) as (_, address):
        token = Tokens(home).create("siem", Role.SUBMIT, formats=("demur",))

        def by_service(alerts):
            del alerts[1:]  # A request has one alert.
            return [submit(address, token, json.dumps(alerts[0].record())).json()]

        walk.entries += [by_service] * 30
        walk.run()
