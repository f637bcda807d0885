import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from demur.core.errors import LedgerError
from demur.store.ledger import Ledger, database, report_schema, schema, service_schema, sync_schema
from tests.store.ledger.decisions import decided, on_sqlite, record, sql
from tests.support import ROOT

PRELUDE = """
import os, sys
from pathlib import Path
from demur.store.ledger import Ledger
from tests.store.ledger.decisions import *
home = Path(os.environ["DEMUR_HOME"])
"""


def start(script):
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_the_migrations_build_the_tables_as_defined(ledger):
    with ledger.reading() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.REVISION
        assert report_schema.metadata is sync_schema.metadata is service_schema.metadata
        assert compare_metadata(context, service_schema.metadata) == []


def test_a_current_ledger_opens_without_alembic(ledger):
    assert start("Ledger(home); print('alembic' in sys.modules)").communicate()[0] == "False\n"


def test_a_newer_schema_is_refused(ledger, home):
    sql(home, "UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(LedgerError, match="newer demur"):
        Ledger(home)


@on_sqlite
def test_only_the_owner_can_read_it(ledger, home):
    record(ledger, decided("a"))
    modes = {path.name: path.stat().st_mode & 0o777 for path in home.iterdir()}
    assert modes == dict.fromkeys(["ledger.db", "ledger.db-wal", "ledger.db-shm", "ledger-id.json"], 0o600)


def test_a_home_may_have_any_name(tmp_path):
    with Ledger(tmp_path / "a b?c#d%20é") as ledger:
        assert record(ledger, decided("a")) == list(ledger.assessments())


def test_processes_racing_on_a_new_ledger_keep_one_chain_and_spend_once(home, either_database):
    script = """
import demur.store.ledger.migrations
print(flush=True)
sys.stdin.read()
with Ledger(home) as ledger:
    me = str(os.getpid())
    with ledger.transaction() as book:
        if not book.spent_by_others(["once"], me):
            book.spend("once", me)
            print("spent")
    for number in range(20):
        record(ledger, decided(number), decided(f"{me}-{number}"))
"""
    racers = [start(script) for _ in range(4)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    assert [racer.wait() for racer in racers] == [0] * 4
    assert "".join(racer.stdout.read() for racer in racers) == "spent\n"
    with Ledger(home) as ledger:
        found = ledger.verify()
    assert (found.intact, found.entries) == (True, 1 + 20 + 4 * 20)


def test_threads_share_a_ledger(ledger):
    def write_and_read(number):
        [written] = record(ledger, decided(number))
        return ledger.get(written.id) == written

    with ThreadPoolExecutor(24) as pool:
        assert all(pool.map(write_and_read, range(100)))
    assert (ledger.verify().intact, ledger.verify().entries) == (True, 100)


def test_a_long_read_does_not_stop_a_writer(ledger):
    record(ledger, *map(decided, range(300)))
    reading = ledger.assessments()
    next(reading)
    record(ledger, decided("new"))
    assert len(list(reading)) == 299


def test_a_reader_keeps_one_snapshot(ledger):
    with ledger.reading() as connection:
        before = connection.exec_driver_sql("SELECT count(*) FROM entries").scalar()
        record(ledger, decided("a"))
        assert connection.exec_driver_sql("SELECT count(*) FROM entries").scalar() == before == 0


def test_a_killed_run_keeps_what_it_committed_and_records_nothing_twice(home, either_database):
    killed = start("""
ledger = Ledger(home)
print(*(each.id for each in record(ledger, decided(0), decided(1))), flush=True)
with ledger.transaction() as book:
    book.append(CONFIGURATION, [decided(2)])
    os.kill(os.getpid(), 9)
""")
    delivered = killed.communicate()[0].split()
    assert killed.returncode == -signal.SIGKILL
    with Ledger(home) as ledger:
        assert [each.id for each in ledger.assessments()] == delivered
        assert [each.id for each in record(ledger, *map(decided, range(3)))][:2] == delivered
        assert (ledger.verify().intact, ledger.verify().entries) == (True, 3)


@on_sqlite
def test_a_full_disk_fails_the_batch_and_spares_the_rest(ledger):
    record(ledger, decided("a"))
    cramped = start("""
import resource
from demur.core.errors import LedgerError
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
try:
    record(Ledger(home), decided("b", text=os.urandom(2 << 20).hex()))
except LedgerError as error:
    print(error)
""")
    assert "cannot write the ledger" in cramped.communicate()[0]
    assert (ledger.verify().intact, ledger.verify().entries) == (True, 1)


def test_a_locked_ledger_times_out_and_recovers(home, either_database, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    with Ledger(home) as ledger:
        with Ledger(home) as other, other.transaction(), pytest.raises(LedgerError, match="locked"):
            record(ledger, decided("a"))
        with ledger.transaction(), pytest.raises(LedgerError, match="locked"):
            record(ledger, decided("a"))
        assert len(record(ledger, decided("a"))) == 1


@on_sqlite
def test_a_read_only_ledger_records_nothing(ledger, home):
    ledger.close()
    # SQLite takes a write version above 2 to mean read-only, even for root.
    with (home / "ledger.db").open("r+b") as file:
        os.pwrite(file.fileno(), b"\x03", 18)
    with pytest.raises(LedgerError, match="readonly"), Ledger(home) as read_only:
        record(read_only, decided("a"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda home: (home / "ledger.db").write_text("not a database\n" * 100),
        lambda home: (home / "ledger.db").mkdir(),
        lambda home: (home.rmdir(), home.touch()),
    ],
    ids=["corrupt", "a folder", "home is a file"],
)
def test_an_unusable_file_is_a_ledger_error(home, spoil):
    home.mkdir()
    spoil(home)
    with pytest.raises(LedgerError, match=r"ledger\.db"):
        Ledger(home)
