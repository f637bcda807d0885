"""Listening, and stopping without losing a request."""

import logging
import signal
import socket
import traceback
from collections.abc import Callable

import uvicorn

from demur.core.errors import ConfigurationError
from demur.server.app import create_app
from demur.server.errors import safe_message
from demur.server.server_gate import ServerGate
from demur.server.service import Service

SHUTDOWN_SECONDS = 60


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise ConfigurationError(f"cannot listen on {host} port {port}: {error.strerror}") from error
    # Headers and body leave in two writes, and the second would wait for the client's delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    def __init__(self, gate: ServerGate) -> None:
        self.service = Service(gate)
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
    announce()
    server.run([listener])


def _without_evidence(record: logging.LogRecord) -> bool:
    """Keeps where an unforeseen error was raised, and drops what it says."""
    if record.exc_info and (error := record.exc_info[1]):
        frames = "".join(traceback.format_tb(error.__traceback__))
        record.exc_info, record.exc_text = None, frames + safe_message(error)
    return True
