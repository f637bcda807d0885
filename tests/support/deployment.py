"""`demur serve` as a SOC runs it, with a real OpenID provider. Mark tests that use it `extra` and `slow`.

`deploy` runs a test twice: on one server with SQLite, and on two with PostgreSQL behind Caddy, which ends TLS
and takes them in turn. Call it once, with any more arguments for `demur serve`.
"""

import json
import os
import shutil
import ssl
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import httpx2
import pytest

from demur.server.tokens import Tokens
from tests.support import certificates
from tests.support.openid import running_provider
from tests.support.processes import free_ports, listening

SERVED_BY = "x-served-by"
"""A header in which the proxy names the server that answered."""


class Deployment(NamedTuple):
    address: str
    home: Path
    environment: dict[str, str]
    """For another process. The test's own has the same `DEMUR_` variables, so the `demur` fixture works too."""
    ca: Path
    logs: list[Path]
    """One for each server."""

    def client(self, name, role, **limits):
        """For the API, with a new token."""
        return httpx2.Client(
            base_url=self.address,
            headers={"Authorization": f"Bearer {Tokens(self.home).create(name, role, **limits)}"},
            verify=ssl.create_default_context(cafile=self.ca),
            trust_env=False,
            timeout=60,
        )


@pytest.fixture(params=["one server", "two servers behind a proxy"])
def deploy(request, home, tmp_path, monkeypatch):
    pytest.importorskip("fastapi", reason="needs the server extra")
    is_proxied = request.param != "one server"
    if is_proxied:
        if not shutil.which("caddy"):
            pytest.skip("needs caddy")
        monkeypatch.setenv("DEMUR_DATABASE", request.getfixturevalue("database_url"))
    folder = tmp_path / "deployment"
    folder.mkdir()
    tls = certificates.issue(folder)

    def deploy(*arguments):
        front, *behind = free_ports(3)
        address, ports = (
            (f"https://127.0.0.1:{front}", behind) if is_proxied else (f"http://127.0.0.1:{front}", [front])
        )
        for name, value in stack.enter_context(running_provider(address, tls, folder)).items():
            monkeypatch.setenv(name, value)
        logs = [folder / f"serve-{port}.log" for port in ports]
        for port, log in zip(ports, logs, strict=True):
            command = [sys.executable, "-m", "demur", "serve", "--port", str(port), *map(str, arguments)]
            stack.enter_context(listening(command, port, log))
        if is_proxied:
            stack.enter_context(_proxy(front, ports, tls, folder))
        return Deployment(address, home, dict(os.environ), tls.ca, logs)

    with ExitStack() as stack:
        yield deploy


def _proxy(port, upstreams, tls, folder):
    forward = {
        "handler": "reverse_proxy",
        "upstreams": [{"dial": f"127.0.0.1:{each}"} for each in upstreams],
        "load_balancing": {"selection_policy": {"policy": "round_robin"}},
        "headers": {"response": {"set": {SERVED_BY: ["{http.reverse_proxy.upstream.hostport}"]}}},
        # Shorter than the servers keep an idle connection, or a request could meet one as it closes.
        "transport": {"protocol": "http", "keep_alive": {"idle_timeout": "2s"}},
    }
    server = {
        "listen": [f"127.0.0.1:{port}"],
        "protocols": ["h1", "h2"],
        "automatic_https": {"disable": True},
        "tls_connection_policies": [{"default_sni": "localhost"}],
        "routes": [{"handle": [forward]}],
    }
    files = [{"certificate": str(tls.certificate), "key": str(tls.key)}]
    config = {
        "admin": {"disabled": True, "config": {"persist": False}},
        "apps": {
            "http": {"grace_period": "1s", "servers": {"gate": server}},
            "tls": {"certificates": {"load_files": files}, "disable_ocsp_stapling": True},
        },
    }
    (folder / "caddy.json").write_text(json.dumps(config))
    command = [shutil.which("caddy"), "run", "--config", folder / "caddy.json"]
    return listening(command, port, folder / "caddy.log", env={"HOME": str(folder)})
