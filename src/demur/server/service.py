"""A running service: the gate, the review desk, and the chores that go on behind the routes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from demur.core.case import Kind
from demur.ledger import checkpoints
from demur.review import retention
from demur.review.learning import shelf
from demur.server import batches, bodies, chores, idempotency, webhooks, workers
from demur.server.backlog import Backlog
from demur.server.bodies import Capacity
from demur.server.chores import Chore
from demur.server.intake import Intake
from demur.server.lag import AttendedDesk
from demur.server.quotas import Quotas, Turns
from demur.server.readiness import Readiness
from demur.server.refits import Refits
from demur.server.resident import ResidentGate
from demur.server.tokens import Tokens
from demur.server.vigil import Vigil
from demur.server.workers.terms import Terms

BATCHES_KEPT = timedelta(days=7)

_IN_LINE = 128
"""Of one token's cases, where no model is heard: enough to fill one commit while another is made."""


class Service:
    def __init__(self, gate: ResidentGate) -> None:
        self.gate, self.settings, self.ledger = gate, gate.settings, gate.ledger
        self.tokens, self.ledger_key = Tokens(gate.home), checkpoints.own_key(gate.ledger, gate.home)
        self.desk = AttendedDesk(gate.ledger, gate.home, self.settings.audit_rate, self.settings.hold_hours)
        self.refits = Refits(gate.ledger, self.settings)
        if gate.kind is Kind.ALERT:
            # So that a refit, wherever it is run, is compared with the judge that the service really has.
            with gate.ledger.transaction() as book:
                shelf.keep_configured(book.connection, gate.promoted.configured.pipeline.history.fitted)
        Terms(gate).publish()
        self.stopping = threading.Event()
        self.inline, self.uploads = Capacity(requests=512, size=256 << 20), Capacity(requests=8, size=0)
        self.vigil = Vigil(self.ledger, self.stopping)
        threads = self.settings.concurrency
        self.intakes: dict[str, Intake] = {
            kind: Intake(partial(gate.pipeline, kind), threads) for kind in Kind
        }
        for name, profile in gate.profiles.items():
            self.intakes[name] = Intake(partial(getattr, profile, "pipeline"), threads)
        self.turns = {name: Turns(_IN_LINE) for name in self.intakes}
        if self.settings.generative or self.settings.decision:
            self.turns[gate.kind] = Turns(threads)
        self.quotas = Quotas(self.settings.quota_requests, self.settings.quota_mib)
        self.readiness = Readiness(gate, self.tokens)
        self.couriers = webhooks.couriers(self.settings, gate.ledger, gate.home, self.ledger_key)
        self.chores = [
            Chore("queue", self.desk.follow, pause=0.5),
            Chore("batches", self._batch_step(), pause=0.2),
            Chore("housekeeping", self._keep_house, pause=3600),
            *(Chore(f"webhook {each.name}", each.deliver, pause=0.5) for each in self.couriers),
        ]

    @contextmanager
    def running(self) -> Iterator[None]:
        threads = [chores.start(chore, self.stopping) for chore in self.chores]
        try:
            yield
        finally:
            self.stopping.set()
            self.refits.close()
            self.readiness.close()
            for thread in threads:
                thread.join()
            for intake in self.intakes.values():
                intake.close()
            for courier in self.couriers:
                courier.close()

    def _batch_step(self) -> Callable[[], bool]:
        if not self.settings.temporal:
            return Backlog(self.gate.pipeline, self.stopping).step
        workers.require_extra()
        from demur.server.workers.dispatch import Dispatcher

        return Dispatcher(self.gate, self.settings.temporal).step

    def _keep_house(self) -> None:
        now = datetime.now(UTC)
        bodies.remove_leftovers()
        with self.ledger.transaction() as book:
            idempotency.forget_old(book.connection)
        batches.forget(self.ledger, done_before=now - BATCHES_KEPT)
        if days := self.settings.retention_days:
            retention.erase(self.ledger, now - timedelta(days=days))
