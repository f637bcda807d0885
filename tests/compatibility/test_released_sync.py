"""Sync carries on from where a release left it."""

import json
import shutil
from pathlib import Path

import pytest

from demur.server.people import People
from demur.server.sync import marks
from tests.siem.servers.elastic import Elastic

HOMES = sorted(Path(__file__).parent.glob("*/sync"))


@pytest.fixture(autouse=True, params=HOMES, ids=lambda path: path.parent.name)
def siem(request, tmp_path, home, monkeypatch, either_database, demur):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    shutil.move("test-only-home", home)
    if either_database == "postgres":
        assert demur("ledger", "restore", home / "ledger.db").code == 0
    [known] = (home / "siem").iterdir()
    monkeypatch.setattr(marks, "siem_key", lambda spec: known.name)  # The server has another port now.
    with Elastic() as siem:
        siem.records = json.loads(Path("siem.json").read_text())
        for name in siem.records:
            siem.change(name, {})
        for name, value in siem.settings.items():
            monkeypatch.setenv(f"DEMUR_{name.upper()}", value)
        yield siem


def test_nothing_is_decided_again_and_a_closure_can_be_taken_back(demur, siem):
    assert demur("sync", "--close").out == "Nothing is new.\n"
    assert demur("reopen", "--rule", "5501").out == "1 matched, 1 reopened.\n"
    assert siem.records["routine"]["kibana.alert.workflow_status"] == "open"


def test_the_report_and_the_people_are_there(demur, home):
    assert demur("report", "--since", "7d", "--out", "report.html").code == 0
    assert "5501" in Path("report.html").read_text()
    assert [person.subject for person in People(home).all()] == ["1"]
