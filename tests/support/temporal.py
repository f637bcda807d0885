"""A private Temporal service, and demur's own processes around it. Mark tests that use them `extra`."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx2

from demur.server.tokens import Tokens

PATIENCE = 300

# A worker must run on the workers extra alone.
_WITHOUT_THE_SERVER_EXTRA = (
    "import sys; sys.modules.update(fastapi=None, starlette=None, uvicorn=None, prometheus_client=None);"
    "from demur.cli import main; main()"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Process(subprocess.Popen):
    """Killed at the end of `with`."""

    def __init__(self, command, log, environment):
        self.log = log
        with log.open("w") as file:
            super().__init__(list(map(str, command)), stdout=file, stderr=file, env=environment)

    def __exit__(self, *_):
        self.kill()
        self.wait()

    def says(self, words):
        """Waits for a line with these words, and returns it."""

        def line():
            ended, said = self.poll() is not None, self.log.read_text()
            found = next((each for each in said.splitlines() if words in each), None)
            assert found or not ended, said
            return found

        return until(line)


class Cluster(ExitStack):
    """Starts processes on loopback, with these variables, and kills them at its end."""

    def __init__(self, folder, **variables):
        super().__init__()
        self._folder, self._started, self.home = folder, 0, folder / "home"
        self._port, self._temporal_port = free_port(), free_port()
        self.temporal_address = f"127.0.0.1:{self._temporal_port}"
        (folder / "temporal.toml").touch()
        self._environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")},
            "TEMPORAL_CONFIG_FILE": str(folder / "temporal.toml"),
            "TEMPORAL_VERSION_CHECK_DISABLED": "1",
            "DEMUR_HOME": str(self.home),
            "DEMUR_TEMPORAL": self.temporal_address,
            **variables,
        }
        headers = {"Authorization": f"Bearer {Tokens(self.home).create('soar')}"}
        address = f"http://127.0.0.1:{self._port}"
        self.api = self.enter_context(
            httpx2.Client(base_url=address, headers=headers, trust_env=False, timeout=PATIENCE)
        )

    def temporal(self):
        """It keeps its state in memory, so each start knows nothing of the last."""
        options = "--headless", "--ip", "127.0.0.1", "--port", self._temporal_port
        temporal = self._start("temporal", ["temporal", "server", "start-dev", *options])
        temporal.says(f":{self._temporal_port}")
        return temporal

    def server(self, **variables):
        return self._start(
            "server", [sys.executable, "-m", "demur", "serve", "--port", self._port], variables
        )

    def worker(self, **variables):
        return self._start("worker", [sys.executable, "-c", _WITHOUT_THE_SERVER_EXTRA, "worker"], variables)

    def _start(self, name, command, variables=None):
        self._started += 1
        log = self._folder / f"{self._started}-{name}.log"
        return self.enter_context(Process(command, log, self._environment | (variables or {})))
