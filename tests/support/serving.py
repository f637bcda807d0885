"""A real resident gate on a loopback port, in a thread of the test's own process."""

import json
import threading
from contextlib import closing, contextmanager

import httpx2
import pytest


@contextmanager
def running_server(tls=None, **settings):
    """Yields the gate and its address. `tls` is a certificate's file and its key's."""
    pytest.importorskip("fastapi", reason="needs the server extra")
    from demur.files.reading.documents import Warnings
    from demur.integrations.hooks.profile import HookProfile
    from demur.server.app import Server, listen
    from demur.server.server_gate import ServerGate

    with (
        closing(ServerGate(settings, {"claude-code": HookProfile}, Warnings())) as gate,
        listen("127.0.0.1", 0) as listener,
    ):
        server = Server(gate)
        gate.service = server.service
        if tls:
            server.config.ssl_certfile, server.config.ssl_keyfile = tls
        address = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield gate, address
        finally:
            server.should_exit = True
            thread.join()


def submit(address, token, record, **query):
    body = record if isinstance(record, str | bytes) else json.dumps(record)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx2.post(
        f"{address}/v1/assessments",
        content=body,
        params=query,
        headers=headers,
        trust_env=False,
        verify=False,
    )
