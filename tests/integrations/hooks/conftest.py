import os

import pytest

from tests.integrations.hooks.processes import wait_until_gone


@pytest.fixture(autouse=True)
def no_client_of_the_developers(monkeypatch):
    """These tests may themselves be run by a coding agent."""
    for name in [name for name in os.environ if name.startswith(("CLAUDE", "CODEX_", "GEMINI_", "CURSOR_"))]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def no_process_left(tmp_path):
    yield
    for socket in tmp_path.rglob("hook/*.sock"):
        socket.unlink()
    wait_until_gone(tmp_path)
