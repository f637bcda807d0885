"""Puts the routes together, listens, and stops without losing a request."""

import logging
import signal
import socket
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI

from demur import __version__
from demur.core.errors import ConfigurationError, safe_message
from demur.server import schemas
from demur.server.access import Authentication
from demur.server.answers import FAILURES, explain
from demur.server.background_tasks import BackgroundTask
from demur.server.metrics import Metrics, Timing
from demur.server.pages.site import add_pages
from demur.server.routes import assessments, batches, learning, operations, reviews
from demur.server.server_gate import ServerGate
from demur.server.service import Service
from demur.server.workers.worker_config import Publisher

MAX_FORM = 64 << 10
"""For every body but a case or a file of them."""
SHUTDOWN_SECONDS = 60


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with service.running():
            yield

    failure = {"model": schemas.Error, "description": "Nothing was decided or changed."}
    app = FastAPI(
        title="demur",
        summary="Models may object; only verified evidence and policy may permit.",
        version=__version__,
        openapi_url=None,
        lifespan=lifespan,
        max_body_size=MAX_FORM,
        responses={"4XX": failure, "503": failure},
        telemetry={
            "auto_configure": True,  # Spans leave only if the operator has set an OTEL_ endpoint.
            "logs": False,  # They would carry exceptions' messages, which may quote evidence.
            "metrics": False,
            "operation_spans": False,
            "exclude": lambda scope: not scope["path"].startswith("/v1/"),
        },
    )
    app.state.service, app.state.metrics = service, Metrics(service)
    for kind in FAILURES:
        app.add_exception_handler(kind, explain)
    app.add_middleware(Authentication, tokens=service.tokens, quotas=service.quotas)
    app.add_middleware(Timing, metrics=app.state.metrics)
    # Routes are tried in turn, so the busiest come first.
    app.include_router(operations.probes)
    for routes in assessments, batches, reviews, learning, operations:
        app.include_router(routes.router)
    add_pages(app)
    return app


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigurationError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    # Headers and body leave in two writes, and the second would wait for the client's delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    def __init__(self, gate: ServerGate) -> None:
        publisher = Publisher(gate)
        self.service = Service(gate)
        self.service.tasks.append(BackgroundTask("terms", publisher.step, pause=0.2))
        logging.getLogger("uvicorn.error").addFilter(_without_evidence)
        super().__init__(
            uvicorn.Config(
                create_app(self.service),
                log_config=None,
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            )
        )

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.service.stopping.set()  # Or callers who wait for a verdict would hold up the drain.
        await super().shutdown(sockets)


def run(gate: ServerGate, listener: socket.socket, announce: Callable[[], None]) -> None:
    """Serve until interrupted or terminated, and return once the requests in hand are answered."""
    server = Server(gate)
    # Once it has drained, uvicorn raises the signal again, which by default would skip our closing.
    for stop in signal.SIGINT, signal.SIGTERM:
        signal.signal(stop, server.handle_exit)
    gate.reload_on_hangup()
    announce()
    server.run([listener])


def _without_evidence(record: logging.LogRecord) -> bool:
    """Keeps where an unforeseen error was raised, and drops what it says."""
    if record.exc_info and (error := record.exc_info[1]):
        frames = "".join(traceback.format_tb(error.__traceback__))
        record.exc_info, record.exc_text = None, frames + safe_message(error)
    return True
