import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import pytest

from demur.core.errors import LedgerError
from demur.store.ledger import Ledger
from tests.store.ledger.decisions import CONFIGURATION, NOW, decided, on_postgres, on_sqlite, record
from tests.support.postgres import programs


def fill(ledger):
    """Some of everything. Returns the assessments that are kept."""
    record(ledger, decided("erased"))
    ledger.erase(datetime.now(UTC))
    with ledger.transaction() as transaction:
        transaction.spend("once\0", "sha256:a")
        transaction.note_activity(NOW, {"agent": b"{}"})
    return record(ledger, *map(decided, range(250)))


@pytest.fixture
def backup(tmp_path):
    """A SQLite ledger from elsewhere."""
    with Ledger(tmp_path / "elsewhere", database="") as source:
        fill(source)
        source.back_up(tmp_path / "backup.db")
    return tmp_path / "backup.db"


@on_sqlite
def test_a_backup_holds_what_was_committed_and_no_more(demur, ledger, tmp_path, monkeypatch):
    written, copy = fill(ledger), tmp_path / "a b?c#d%20.db"
    demur("ledger", "checkpoint", "--out", tmp_path / "before.jws")
    with ledger.transaction() as transaction:
        transaction.spend("later", "sha256:b")
        assert demur("ledger", "backup", copy).code == 0
    demur("ledger", "checkpoint", "--out", tmp_path / "after.jws")
    demur("ledger", "public-key", "--out", tmp_path / "key")
    assert copy.stat().st_mode & 0o777 == 0o600

    monkeypatch.setenv("DEMUR_HOME", str(tmp_path / "new"))
    assert demur("ledger", "restore", copy).code == 0
    verify = ["ledger", "verify", "--key", tmp_path / "key", "--checkpoint"]
    assert demur(*verify, tmp_path / "before.jws").code == 0
    assert "entry 255: it is missing" in demur(*verify, tmp_path / "after.jws").out
    with Ledger(tmp_path / "new") as restored, restored.transaction() as transaction:
        assert list(restored.assessments()) == written
        assert transaction.spent_by_others(["once\0", "later"], "sha256:c") == ("once\0",)


@on_sqlite
def test_a_backup_never_replaces_a_file(demur, ledger, home):
    written = record(ledger, decided("a"))
    assert "File exists" in demur("ledger", "backup", home / "ledger.db").err
    assert list(ledger.assessments()) == written


def test_a_restored_ledger_is_the_same_ledger_and_carries_on(demur, ledger, backup, tmp_path):
    before = backup.read_bytes()
    assert demur("ledger", "restore", backup).out.startswith("Restored 254 entries")
    with Ledger(tmp_path / "elsewhere", database="") as source:
        assert ledger.verify() == source.verify()
        assert record(ledger, decided(0), decided("new"))[0] == source.get("0")
    assert (ledger.verify().intact, ledger.verify().entries) == (True, 255)
    assert backup.read_bytes() == before


def test_a_restore_never_replaces_a_ledger(demur, ledger, backup):
    with ledger.transaction() as transaction:
        transaction.spend("mine", "sha256:a")
    before = ledger.verify()
    assert "is not empty" in demur("ledger", "restore", backup).err
    assert ledger.verify() == before


def edit(path, statement):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(statement)


@on_sqlite
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: edit(path, "DELETE FROM spent_approvals"), "tampered"),
        (lambda path: edit(path, "UPDATE alembic_version SET version_num = '9999'"), "newer demur"),
        (lambda path: path.write_bytes(path.read_bytes()[:100_000]), "cannot copy"),
        (lambda path: path.write_bytes(b""), "cannot copy"),
        (lambda path: path.write_text("PGDMP" * 100), "cannot copy"),
        (lambda path: path.unlink(), "cannot copy"),
    ],
    ids=["tampered", "newer", "cut short", "empty", "not SQLite", "missing"],
)
def test_a_bad_backup_restores_nothing(demur, ledger, home, backup, spoil, cause):
    spoil(backup)
    result = demur("ledger", "restore", backup)
    assert (result.code, cause in result.err) == (2, True)
    assert ledger.verify().entries == 0
    assert all(path.name.startswith(("ledger.db", "ledger-id")) for path in home.iterdir())


@on_postgres
def test_pg_dump_and_pg_restore_keep_the_ledger(demur, ledger, postgres, database_url, tmp_path, monkeypatch):
    def run(program, *arguments):
        subprocess.run([shutil.which(program, path=programs()), *arguments], check=True)

    assert "pg_dump" in demur("ledger", "backup", tmp_path / "backup.db").err
    written, dump, fresh = fill(ledger), tmp_path / "ledger.dump", postgres.new_database()
    demur("ledger", "checkpoint", "--out", tmp_path / "checkpoint")
    with ledger.transaction() as transaction:
        transaction.append(CONFIGURATION, [decided("uncommitted")])
        run("pg_dump", "--format=custom", "--file", dump, database_url)
    run("pg_restore", "--single-transaction", "--no-owner", "--dbname", fresh, dump)

    monkeypatch.setenv("DEMUR_DATABASE", fresh)
    assert "Intact: 254 entries" in demur("ledger", "verify", "--checkpoint", tmp_path / "checkpoint").out
    with Ledger(tmp_path) as restored:
        assert record(restored, *map(decided, range(251)))[:250] == written


@pytest.mark.extra
def test_a_move_to_postgres_revives_no_spent_approval(home, tmp_path, database_url):
    with Ledger(home) as ledger:
        ledger.back_up(tmp_path / "old.db")
        with ledger.transaction() as transaction:
            transaction.spend("CHG-1", "case")
    (tmp_path / "old.db").replace(home / "ledger.db")
    with Ledger(home, database_url, "restore") as ledger:
        ledger.restore(home / "ledger.db")
    with pytest.raises(LedgerError, match="older copy"):
        Ledger(home, database_url)
