import pytest

from tests.integrations.help_desk import Desk


@pytest.fixture
def desk(tmp_path, home, monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    desk = Desk(tmp_path, home)
    with desk.gate:
        yield desk
