"""Prometheus metrics and span attributes. Both carry only codes, counts and our own names: never evidence."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from opentelemetry import trace
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from demur.core.assessment import Assessment
from demur.core.decision import Outcome
from demur.core.errors import LedgerError
from demur.files.text import one_line
from demur.server import batches
from demur.server.readiness import PARTS
from demur.server.review import follower, outbox, tallies
from demur.server.service import Service


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service, self._registry = service, CollectorRegistry()
        requests = Histogram(
            "demur_request_seconds", "Time to answer.", ["route", "status"], registry=self._registry
        )
        self._series = cache(requests.labels)
        self._throttled = Counter(
            "demur_throttled_requests", "Requests refused with 429.", ["token"], registry=self._registry
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def note_answer(self, scope: Scope, status: int, seconds: float) -> None:
        # By the route's pattern: a path is the caller's text, and each would be a new series.
        route = f"{scope['method']} {scope['route'].path}" if status != 405 and "route" in scope else "none"
        self._series(route, status).observe(seconds)
        if status == 429:
            self._throttled.labels(scope["demur.token"].name).inc()
        elif status == 503:
            self._service.readiness.doubt()

    def collect(self) -> Iterator[Metric]:
        """Read from the database, so that they include what workers and the command line decided."""
        unusable = self._service.readiness.check().unusable
        yield GaugeMetricFamily("demur_ready", "Whether the gate can decide.", not unusable)
        parts = GaugeMetricFamily("demur_unusable", "What keeps the gate from deciding.", labels=["part"])
        for part in PARTS:
            parts.add_metric([part], part in unusable)
        yield parts
        stale = self._service.gate.stale_files
        yield GaugeMetricFamily("demur_stale_files", "Files whose latest edit was refused.", len(stale))
        since = GaugeMetricFamily(
            "demur_stale_since_seconds", "When each was first refused.", labels=["path"]
        )
        for each in stale:
            since.add_metric([one_line(str(each.path), 300)], each.since.timestamp())
        yield since
        found: list[Metric] = []
        with suppress(LedgerError):
            found = list(self._from_database())
        up = bool(found) and "ledger" not in unusable
        yield GaugeMetricFamily("demur_ledger_up", "Whether the ledger can be read and written.", up)
        yield from found

    def _from_database(self) -> Iterator[Metric]:
        suspended = len(self._service.review_service.suspensions())
        yield GaugeMetricFamily("demur_suspended_rules", "Rules suspended by a confirmed miss.", suspended)
        with self._service.review_service.reading() as connection:
            by_kind, webhooks = tallies.grouped(connection, "kind"), outbox.undelivered(connection)
            waiting, lag = tallies.waiting(connection), follower.lag(connection)
            backlog = batches.backlog(connection)
        decisions = CounterMetricFamily("demur_decisions", "Recorded decisions.", labels=["kind", "outcome"])
        for kind, counts in sorted(by_kind.items()):
            for outcome in sorted(name for name in counts if name in list(Outcome)):
                decisions.add_metric([kind, outcome], counts[outcome])
        yield decisions
        undelivered = GaugeMetricFamily("demur_outbox", "Undelivered events.", labels=["webhook", "state"])
        for each in webhooks:
            undelivered.add_metric([each.name, "pending"], each.pending)
            undelivered.add_metric([each.name, "abandoned"], each.abandoned)
        yield undelivered
        yield GaugeMetricFamily("demur_reviews_waiting", "Cases in the queue.", waiting)
        yield GaugeMetricFamily("demur_queue_lag", "Entries that the queue has yet to read.", lag)
        yield GaugeMetricFamily("demur_batch_backlog", "Undecided batch cases.", backlog)
        if sync := self._service.sync:
            health = sync.health()
            yield GaugeMetricFamily("demur_sync_up", "Whether the last round went well.", not health.problem)
            last = health.succeeded.timestamp() if health.succeeded else 0
            yield GaugeMetricFamily("demur_sync_success_seconds", "When a round last went well.", last)
            owed = GaugeMetricFamily(
                "demur_sync_owed", "Alerts yet to be closed or reopened.", labels=["state"]
            )
            for state, count in sync.owed().items():
                owed.add_metric([state.value], count)
            yield owed


class Timing:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/v1/"):
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting_status)
        finally:
            self._metrics.note_answer(scope, status, time.perf_counter() - started)


def describe_span(assessment: Assessment) -> None:
    if (span := trace.get_current_span()).is_recording():
        span.set_attribute("demur.assessment_id", assessment.id)
        span.set_attribute("demur.kind", assessment.inputs.case.kind.value)
        span.set_attribute("demur.outcome", assessment.outcome.value)
        span.set_attribute("demur.findings", assessment.findings)
