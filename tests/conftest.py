import gc
import json
import os
import sys
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from hypothesis import settings

from tests.support import ROOT
from tests.support.model_server import ModelServer
from tests.support.postgres import database_url, either_database, postgres  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=200, database=None)
settings.load_profile("seeded")

gc.set_threshold(50_000, 5, 20)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets its own state, and none of the developer's settings."""
    for name in [name for name in os.environ if name.startswith("DEMUR_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DEMUR_SCANNERS", "false")  # Or results would depend on what is installed.
    monkeypatch.setenv("DEMUR_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def shared_data():
    path = ROOT.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return path


@pytest.fixture
def demur(capsys, monkeypatch):
    """Runs the command in this process, as the console script would."""
    from demur.cli import main

    # A command tunes the collector for a process that ends with it. This one lives on, and would only grow.
    for name in "freeze", "set_threshold":
        monkeypatch.setattr(gc, name, lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["demur", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Run(stop.value.code, *capsys.readouterr())

    return run


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def serve(monkeypatch):
    """Points every provider at a loopback server that answers with `respond`."""
    with ExitStack() as stack:

        def serve(respond):
            server = stack.enter_context(ModelServer(respond))
            for name, value in server.environment.items():
                monkeypatch.setenv(name, value)
            return server

        yield serve
