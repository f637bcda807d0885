import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from demur.server.tokens import Role, Tokens

POLICY = """
@id("noise") permit (principal, action == Action::"proceed", resource) when { resource.rule == "100" };
@id("never") forbid (principal, action == Action::"proceed", resource) when { resource.rule == "666" };
"""


@pytest.fixture(scope="package")
def gate(tmp_path_factory):
    """A real `demur serve`. It permits rule 100, audits every permit, and denies rule 666."""
    pytest.importorskip("fastapi", reason="needs the server extra")
    folder = tmp_path_factory.mktemp("gate")
    (folder / "policy.cedar").write_text(POLICY)
    (folder / "home").mkdir()
    log, tokens = folder / "decisions.json", Tokens(folder / "home")
    secrets = {
        "wazuh": tokens.create("wazuh", formats=["wazuh"]),
        "sentinel": tokens.create("sentinel", formats=["sentinel-incident", "sentinel-alert-api"]),
        "analyst": tokens.create("analyst", Role.REVIEW),
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DEMUR_")}
    environment |= {
        "DEMUR_HOME": str(folder / "home"),
        "DEMUR_DECISION_LOG": str(log),
        "DEMUR_AUDIT_RATE": "1",
    }
    command = [sys.executable, "-m", "demur", "serve", "--port", "0", "--policy", "policy.cedar"]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line.split()[-1] for line in server.stderr if "listening on" in line)
            yield SimpleNamespace(address=address, log=log, tokens=secrets)
        finally:
            server.kill()
