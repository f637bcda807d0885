"""What is particular to PostgreSQL. The other tests here run on both databases."""

import logging
import socket
import sys
import traceback
from contextlib import suppress

import pytest
from sqlalchemy.exc import DBAPIError

from demur import Gate, approve
from demur.core.errors import ConfigurationError, DemurError, LedgerError
from demur.store.ledger import Ledger
from tests.store.ledger.decisions import CONFIGURATION, decided, on_postgres, record, sql
from tests.support import ROOT
from tests.support.postgres import PASSWORD, execute

ALERTS = ROOT / "examples" / "alerts.jsonl"


@on_postgres
@pytest.mark.parametrize("crash", [False, True])
def test_an_open_ledger_outlives_a_restart(ledger, postgres, crash):
    written = record(ledger, decided("a"))
    postgres.restart(crash=crash)
    written += record(ledger, decided("b"))
    assert list(ledger.assessments()) == written


@on_postgres
def test_with_the_server_down_nothing_is_recorded_or_read(ledger, home, postgres):
    def lose_the_server_midway():
        with ledger.transaction() as transaction:
            transaction.append(CONFIGURATION, [decided("a")])
            postgres.stop(crash=True)
            transaction.append(CONFIGURATION, [decided("b")])

    for attempt in lose_the_server_midway, ledger.verify, lambda: record(ledger), lambda: Ledger(home):
        with pytest.raises(LedgerError, match="ledger in PostgreSQL"):
            attempt()
    postgres.start()
    assert (ledger.verify().intact, ledger.verify().entries) == (True, 0)


@on_postgres
def test_commits_wait_for_the_disk_whatever_the_database_is_set_to(ledger, home, database_url):
    execute(database_url, f"ALTER DATABASE {database_url.rpartition('/')[2]} SET synchronous_commit = off")
    with Ledger(home) as reopened, reopened.transaction() as transaction:
        assert transaction.connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


@on_postgres
def test_a_swallowed_error_does_not_pass_for_a_commit(ledger):
    def swallow():
        with ledger.transaction() as transaction:
            transaction.append(CONFIGURATION, [decided("a")])
            with suppress(DBAPIError):
                transaction.connection.exec_driver_sql("SELECT 1 / 0")

    with pytest.raises(LedgerError, match="earlier statement"):
        swallow()


@on_postgres
def test_a_spend_cannot_be_hidden_by_respelling_its_escape(ledger, home):
    with ledger.transaction() as transaction:
        transaction.spend("\uffffx", "sha256:a")
    sql(home, "UPDATE spent_approvals SET approval_id = '\uffffx'")
    assert ledger.verify().tampering.sequence == 1


@on_postgres
def test_every_command_uses_the_database(either_database, demur, home, tmp_path):
    assessed = demur("assess", ALERTS, "--json", "--shadow", "--receipts", tmp_path / "receipts").json
    name = assessed[0]["assessment_id"]
    demur("keys", "new", "tester")
    assert demur("explain", name).code == demur("approve", "--case", name, "--expires", "1h").code == 0
    assert "not an action" in demur("trace", name).err
    assert f"Intact: {len(assessed)} " in demur("ledger", "verify").out
    report = demur("doctor").out
    assert "in PostgreSQL" in report
    assert PASSWORD not in report
    assert not (home / "ledger.db").exists()


@pytest.mark.extra
def test_the_database_may_be_an_argument(database_url, demur, home):
    demur("keys", "new", "tester")
    with Gate(kind="action", database=database_url) as gate:
        held = gate.assess({"command": "rm notes.txt"})
        approve(held, database=database_url)
        assert gate.assess({"command": "rm notes.txt"}).outcome == "permit"
    assert not (home / "ledger.db").exists()


@on_postgres
def test_a_scratch_ledger_stays_in_its_folder(ledger, tmp_path):
    with Ledger(tmp_path, database="") as scratch:
        record(scratch, decided("a"))
    assert ledger.verify().entries == 0


@pytest.mark.extra
@pytest.mark.parametrize(
    "password", ["hush", "a@hush", "hush/hush", "1/hush", "hush%zz", "hush\udcff", "a?hush"]
)
def test_no_error_or_log_holds_the_password(database_url, home, caplog, password):
    caplog.set_level(logging.DEBUG)
    url = database_url.replace(PASSWORD, password)
    with pytest.raises(DemurError) as raised:
        Ledger(home, url)
    assert "hush" not in "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.extra
def test_a_server_that_never_answers_is_given_up_on(home, postgres):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(LedgerError, match="timeout"):
        Ledger(home, f"postgresql://127.0.0.1:{silent.getsockname()[1]}/demur?connect_timeout=2")


def test_another_kind_of_url_is_refused(home):
    with pytest.raises(ConfigurationError, match=r"expected a postgresql:// URL; leave it unset for SQLite$"):
        Ledger(home, "mysql://demur:hush@127.0.0.1/demur")


def test_a_settings_file_may_not_name_the_database(tmp_path):
    (tmp_path / "demur.toml").write_text('database = "postgresql://127.0.0.1/demur"')
    with pytest.raises(ConfigurationError, match="set DEMUR_DATABASE"):
        Gate(config=tmp_path / "demur.toml")


def test_the_missing_extra_is_named(home, monkeypatch):
    monkeypatch.delitem(sys.modules, "demur.store.ledger.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ConfigurationError, match=r'pip install ".\[postgres\]"'):
        Ledger(home, "postgresql://127.0.0.1/demur")
