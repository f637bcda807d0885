from contextlib import ExitStack

import pytest

from tests.model_server import ModelServer
from tests.records import json_lines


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


@pytest.fixture
def assess(demur, tmp_path):
    def assess(records, *arguments):
        path = tmp_path / "alerts.jsonl"
        path.write_text(json_lines(*records))
        run = demur("assess", path, "--json", *arguments)
        assert run.code == 0, run.err
        return run.json

    return assess
