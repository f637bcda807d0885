"""A service started on what a release stored answers as that release did, and carries on from there."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from sqlalchemy import select

from demur.store.ledger import Ledger
from demur.store.ledger.service_schema import outbox
from tests.compatibility.test_released import WITHOUT_ROUTINES, holds
from tests.support.serving import running_server, submit

pytestmark = pytest.mark.extra

SERVICES = sorted(Path(__file__).parent.glob("*/service"))


@pytest.fixture(autouse=True, params=SERVICES, ids=lambda path: path.parent.name)
def tokens(request, tmp_path, home, monkeypatch, either_database, demur):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "release"))
    shutil.move("test-only-home", home)
    shutil.copy(request.param.parent / "alerts.jsonl", ".")
    if either_database == "postgres":
        assert demur("ledger", "restore", home / "ledger.db").code == 0
    return json.loads(Path("test-only-tokens.json").read_text())


def test_batches_reviews_suspensions_and_judges_read_as_they_did(tokens):
    headers = {"Authorization": f"Bearer {tokens['review']}"}
    # One audit now gives a bound, so the reason for having none is shorter.
    answers = Path("answers.json").read_text().replace(", and 30 are needed", "")
    with running_server() as (_, address):
        for path, answer in json.loads(answers).items():
            assert holds(httpx2.get(address + path, headers=headers, trust_env=False).json(), answer), path


def test_the_promoted_judge_and_the_suspension_are_still_in_force(tokens, demur, request):
    assert demur("tokens", "limit", "submit", "--format", "wazuh").code == 0
    [suspension] = json.loads(Path("answers.json").read_text())["/v1/suspensions"]
    with running_server() as (_, address):
        alerts = Path("alerts.jsonl").read_text().splitlines()
        decided = [submit(address, tokens["submit"], each).json() for each in alerts]
    outdated = request.node.callspec.params["tokens"].parent.name in WITHOUT_ROUTINES
    assert {"REFIT_NEEDED" in each["findings"] for each in decided} == {outdated}
    for each in decided:
        assert ("AUTO_CLOSE_SUSPENDED" in each["findings"]) == (each["case"]["rule"] == suspension["rule"])


def test_the_chain_verifies_past_its_erasure_and_no_event_is_lost(demur, home, request):
    assert demur("ledger", "verify").code == demur("ledger", "replay").code == 0
    saved = request.node.callspec.params["tokens"] / "test-only-home/ledger.db"
    with closing(sqlite3.connect(f"{saved.as_uri()}?immutable=1", uri=True)) as released:
        events = {name for (name,) in released.execute("SELECT id FROM outbox")}
    with Ledger(home) as ledger, ledger.reading() as connection:
        assert set(connection.scalars(select(outbox.c.id))) == events != set()
