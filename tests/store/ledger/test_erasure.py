import os
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from demur.core.decision import PolicyResult
from demur.core.errors import ErasedError, InputError, LedgerError
from demur.judges.backends.model import ReplyCache
from demur.judges.backends.requests import Reply

# The commands import these late. If the source changed during a long run, they would not fit the loaded tables.
from demur.store import signing
from demur.store.ledger import Ledger, Transaction, checkpoints, database, erasure, records
from tests.store.ledger.decisions import NOW, decided, on_postgres, on_sqlite, record, sql

PERMITTED = PolicyResult(permitted_by=("all",))


def now():
    return datetime.now(UTC)


@pytest.fixture
def old(ledger):
    """Entries 1 and 2 are erased by entry 6. Entry 3 is a spend, 4 is activity, and 5 is kept."""
    written = record(ledger, decided("a"), decided("B", policy_result=PERMITTED))
    with ledger.transaction() as transaction:
        transaction.spend("once", "sha256:b")
        transaction.note_activity(NOW, {"agent": b"{}"})
    cutoff = now()
    record(ledger, decided("kept"))
    assert ledger.erase(cutoff) == 2
    return written


def test_the_chain_verifies_and_says_what_was_erased(ledger, home, old):
    found = ledger.verify()
    [(time,)] = sql(home, "SELECT time FROM entries WHERE sequence = 2")
    assert (found.intact, found.entries, found.erased) == (True, 6, 2)
    assert found.erased_until == datetime.fromisoformat(time)


def test_an_earlier_checkpoint_still_holds(ledger):
    record(ledger, decided("a"))
    key = signing.new_key()
    checkpoint = checkpoints.read(checkpoints.make(ledger, key), key)
    assert ledger.erase(now()) == 1
    assert ledger.verify(checkpoint).intact


def test_readers_cope(ledger, home, old):
    with pytest.raises(ErasedError, match=old[0].id):
        ledger.get(old[0].id[:8])
    with pytest.raises(InputError, match="no assessment or case"):
        ledger.get("a")
    assert [each.case_id for each in ledger.assessments()] == ["kept"]
    with ledger.permits() as permits:
        assert permits("b") == []
    assert sql(home, "SELECT * FROM respellings") == []


def test_spends_and_activity_outlive_it(ledger, old):
    with ledger.transaction() as transaction:
        assert transaction.spent_by_others(["once"], "sha256:c") == ("once",)
        assert transaction.activity([("agent", None)]) == (b"{}",)


def test_an_erased_case_can_be_assessed_afresh(ledger, old):
    [again] = record(ledger, decided("a"))
    assert again.id != old[0].id
    assert (ledger.get("a"), ledger.verify().intact) == (again, True)


def test_with_nothing_to_erase_nothing_is_written(ledger, old):
    assert ledger.erase(now() - timedelta(days=1)) == 0
    assert ledger.verify().entries == 6


@pytest.mark.parametrize(
    "statements",
    [
        ["DELETE FROM bodies"],
        ["DELETE FROM bodies", "UPDATE erasures SET through = 5"],
        ["DELETE FROM bodies", "INSERT INTO erasures VALUES (7, 5)"],
        ["INSERT INTO erasures VALUES (3, 1)"],
        ["INSERT INTO erasures VALUES (4, 1)"],
        ["INSERT INTO erasures VALUES (5, 1)"],
        ["UPDATE erasures SET through = 3"],
        ["DELETE FROM erasures"],
        ["DELETE FROM erasures", "DELETE FROM entries WHERE sequence = 6"],
        ["DELETE FROM spent_approvals"],
        ["INSERT INTO bodies VALUES (1, 's', 'f', x'00', NULL)"],
        ["UPDATE entries SET outcome = 'deny' WHERE sequence = 2"],
    ],
    ids="; ".join,
)
def test_any_other_removal_or_edit_is_still_tampering(ledger, home, old, statements):
    sql(home, *statements)
    assert not ledger.verify().intact


@pytest.mark.parametrize(
    "statement", ["DELETE FROM bodies", "UPDATE bodies SET salt = 's'", "UPDATE entries SET time = '2001'"]
)
def test_erasing_does_not_cover_up_tampering(ledger, home, statement):
    record(ledger, decided("a"))
    sql(home, statement)
    with pytest.raises(LedgerError, match="entry 1 is not as it was recorded"):
        ledger.erase(now())
    assert ledger.verify().tampering.sequence == 1


def test_an_interrupted_erasure_verifies_and_resumes(ledger, monkeypatch):
    record(ledger, *map(decided, range(10)))
    monkeypatch.setattr(erasure, "STRIDE", 4)
    erase_through = Transaction.erase_through

    def die_in_the_second_stride(transaction, sequence):
        erase_through(transaction, sequence)
        if sequence > 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as dying, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        dying.setattr(Transaction, "erase_through", die_in_the_second_stride)
        ledger.erase(now())
    assert (ledger.verify().intact, ledger.verify().erased) == (True, 4)
    assert ledger.erase(now()) == 6


def test_racing_erasers_and_a_writer_agree(ledger, home, monkeypatch):
    record(ledger, *map(decided, range(40)))
    monkeypatch.setattr(erasure, "STRIDE", 4)
    cutoff = now()
    with Ledger(home) as other, ThreadPoolExecutor() as pool:
        counts = pool.map(lambda each: each.erase(cutoff), [ledger, other])
        fresh = [each for number in range(20) for each in record(ledger, decided(f"new {number}"))]
        assert sum(counts) == ledger.verify().erased == 40
    assert list(ledger.assessments()) == fresh


def record_secrets(ledger, names):
    """Of many sizes, so that pages split and overflow."""
    draw = random.Random(names[0])
    record(
        ledger,
        *(decided(name, text=draw.randbytes(draw.choice([20, 200, 600, 9000])).hex()) for name in names),
    )


def traces(ledger):
    """A piece of each body as it is stored, since a search for its text would miss it once compressed."""
    with ledger.reading() as connection:
        rows = connection.exec_driver_sql("SELECT sequence, content FROM bodies").all()
    return {(sequence, content[len(content) // 2 :][:16]) for sequence, content in rows}


def count_in(content, pieces):
    return sum(piece in content for piece in pieces)


def stored_in(home):
    return b"".join(path.read_bytes() for path in home.iterdir() if path.is_file())


@on_sqlite
def test_no_evidence_is_left_in_the_files_of_an_open_ledger(ledger, home):
    record_secrets(ledger, range(200))
    pieces = [piece for _, piece in traces(ledger)]
    cutoff = now()
    record(ledger, *(decided(f"kept {number}") for number in range(50)))
    keys = [records.case_key(str(name)).encode() for name in range(200)]
    assert count_in(stored_in(home), pieces) > 190
    ledger.erase(cutoff)
    assert count_in(stored_in(home), pieces) == 0
    ledger.compact()
    assert count_in(stored_in(home), keys) == 0
    assert ledger.verify().intact


@on_sqlite
def test_rows_that_move_as_others_are_deleted_leave_no_copy(ledger, home):
    cutoffs, pieces = {}, set()
    for start in range(0, 300, 20):
        record_secrets(ledger, range(start, start + 20))
        cutoffs[start + 20] = now()
    for through, cutoff in cutoffs.items():
        pieces |= traces(ledger)
        ledger.erase(cutoff)
        erased = [piece for sequence, piece in pieces if through - 20 < sequence <= through]
        assert count_in(stored_in(home), erased) == 0


@on_sqlite
def test_a_reader_that_pins_the_old_pages_is_reported(either_database, home, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    with Ledger(home) as ledger:
        record(ledger, decided("a"))
        [(_, piece)] = traces(ledger)
        assert piece in stored_in(home)
        with ledger.reading() as connection:
            connection.exec_driver_sql("SELECT * FROM bodies").all()
            with pytest.raises(LedgerError, match="try again"):
                ledger.erase(now())
        ledger.erase(now())
        assert piece not in stored_in(home)


@on_postgres
def test_compacting_clears_the_tables_files(ledger, home):
    def files():
        read = "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class"
        rows = sql(home, "CHECKPOINT", f"{read} WHERE relname IN ('bodies', 'uq_bodies_fingerprint')")
        return b"".join(content for (content,) in rows)

    record_secrets(ledger, range(30))
    secrets = [piece for _, piece in traces(ledger)] + [records.case_key(str(n)).encode() for n in range(30)]
    assert count_in(files(), secrets) > 30
    ledger.erase(now())
    ledger.compact()
    assert count_in(files(), secrets) == 0


@on_sqlite
def test_caches_are_emptied_once_they_may_hold_anything_as_old(ledger, home):
    cache = home / "cache"
    with closing(ReplyCache(cache, timedelta(days=7))) as replies:
        replies.put(b"old", Reply(text="hush"))
        (cache / "judges").mkdir()
        (cache / "judges" / "fitted").write_text("hush")
        with closing(sqlite3.connect(cache / "passages-1-0.sqlite")) as passages:
            passages.executescript("CREATE TABLE passages (vector); INSERT INTO passages VALUES ('hush')")
        ledger.erase(now())
        assert not any(b"hush" in path.read_bytes() for path in cache.iterdir())

        replies.put(b"new", Reply(text="young"))
        ledger.erase(now() - timedelta(days=1))
        assert replies.get(b"new")
        os.utime(cache / "emptied", (0, 0))
        ledger.erase(now() - timedelta(days=1))
        assert not replies.get(b"new")


def test_the_commands_say_what_was_erased(demur, ledger):
    [gone] = record(ledger, decided("a"))
    assert "evidence of 0 " in demur("ledger", "erase", "--older-than", "90d").out
    assert "evidence of 1 " in demur("ledger", "erase", "--older-than", "0.000001s", "--compact").out
    record(ledger, decided("b"))

    explained, replayed = demur("explain", gone.id), demur("ledger", "replay")
    assert explained.code == 2
    assert "was erased, so it cannot be shown or replayed" in explained.err
    assert (replayed.code, replayed.out.split(",")[0]) == (
        0,
        "Replayed 1; 0 differed. Another 1 cannot replay",
    )
    assert "Evidence was erased from 1, recorded up to " in demur("ledger", "verify").out
    assert demur("ledger", "verify", "--json").json[0]["erased"] == 1


def test_verify_fails_an_erasure_within_the_retention_period(demur, old):
    assert demur("ledger", "verify", "--retention", "0.000001s").code == 0
    early = demur("ledger", "verify", "--retention", "90d")
    assert (early.code, early.out.endswith("within the last 90d.\n")) == (1, True)


@on_sqlite
@pytest.mark.parametrize("age", ["6m", " 6M ", "90", "-1d", "0d", "soon", "99999999w"])
def test_an_unclear_age_erases_nothing(demur, ledger, age):
    record(ledger, decided("a"))
    assert demur("ledger", "erase", "--older-than", age).code == 2
    assert ledger.verify().erased == 0
