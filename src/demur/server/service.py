"""A running service: the gate, the reviews, and the background tasks that go on behind the routes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from demur.core.kind import Kind
from demur.server import background_tasks, batches, bodies, idempotency, workers
from demur.server.background_tasks import BackgroundTask
from demur.server.backlog import Backlog
from demur.server.bodies import Capacity
from demur.server.intake import Intake
from demur.server.learning import judge_store
from demur.server.learning.refit_process import Refits
from demur.server.quotas import Quotas
from demur.server.readiness import Readiness
from demur.server.report import follower as report_follower
from demur.server.review import follower, retention
from demur.server.review.service import ReviewService
from demur.server.server_gate import ServerGate
from demur.server.sync.rounds import Sync
from demur.server.tokens import Tokens
from demur.server.verdict_waiter import VerdictWaiter
from demur.server.webhooks.sender import senders
from demur.server.workers.worker_config import WorkerConfig
from demur.store.ledger import checkpoints
from demur.store.ledger.stored import tip

BATCHES_KEPT = timedelta(days=7)


class Service:
    def __init__(self, gate: ServerGate) -> None:
        self.gate, self.settings, self.ledger = gate, gate.settings, gate.ledger
        self.tokens, self.ledger_key = Tokens(gate.home), checkpoints.own_key(gate.ledger, gate.home)
        self.review_service = ReviewService.configured(gate.ledger, gate.home, self.settings)
        self.refits = Refits(gate.ledger, self.settings)
        if gate.promoted.configured.kind.learns_from_verdicts:
            # So that a refit, wherever it is run, is compared with the judge that the service really has.
            with gate.ledger.transaction() as transaction:
                judge_store.keep_configured(transaction.connection, gate.promoted.configured.history.fitted)
        WorkerConfig(gate).publish()
        self.stopping = threading.Event()
        self.inline, self.uploads = Capacity(requests=512, size=256 << 20), Capacity(requests=8, size=0)
        self.verdict_waiter = VerdictWaiter(self.ledger, self.stopping)
        threads = self.settings.concurrency
        self.intakes = {kind.value: Intake(partial(gate.pipeline, kind), threads) for kind in Kind}
        for name, profile in gate.profiles.items():
            self.intakes[name] = Intake(partial(getattr, profile, "pipeline"), threads)
        self.quotas = Quotas(self.settings.quota_requests, self.settings.quota_mib)
        self.readiness = Readiness(gate, self.tokens)
        self.senders = senders(self.settings, gate.ledger, gate.home, self.ledger_key)
        self.tasks = [
            BackgroundTask("queue", self.review_service.follow, pause=0.5),
            BackgroundTask("report", self._count_for_report, pause=2),
            BackgroundTask("batches", self._batch_step(), pause=0.2),
            BackgroundTask("housekeeping", self._keep_house, pause=3600),
            *(BackgroundTask(f"webhook {each.name}", each.deliver, pause=0.5) for each in self.senders),
        ]
        self.sync = None
        if self.settings.siem:
            self.sync = Sync(partial(gate.pipeline, gate.kind), self.review_service, self.stopping)
            self.tasks.append(BackgroundTask("sync", self.sync.step, pause=self.settings.sync_seconds))

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with background_tasks.running(self.tasks, self.stopping), closing(self.refits):
                yield
        finally:
            self.readiness.close()
            if self.sync:
                self.sync.close()
            for intake in self.intakes.values():
                intake.close()
            for sender in self.senders:
                sender.close()

    def _batch_step(self) -> Callable[[], bool]:
        if not self.settings.temporal:
            return Backlog(self.ledger, self.gate.pipeline, self.stopping).step
        workers.require_extra()
        from demur.server.workers.dispatch import Dispatcher

        return Dispatcher(self.gate, self.settings.temporal).step

    def _count_for_report(self) -> bool:
        """The decisions that the queue has yet to read are counted when it does."""
        with self.ledger.reading() as connection:
            through = follower.reached(connection) if follower.lag(connection) else tip(connection)
        return report_follower.follow(self.ledger, through)

    def _keep_house(self) -> None:
        now = datetime.now(UTC)
        bodies.remove_leftovers()
        with self.ledger.transaction() as transaction:
            idempotency.forget_old(transaction.connection)
        batches.forget(self.ledger, done_before=now - BATCHES_KEPT)
        if days := self.settings.retention_days:
            retention.erase(self.ledger, now - timedelta(days=days))
