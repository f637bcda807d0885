import pytest

from demur.core.errors import InputError, LedgerError
from demur.store import signing
from demur.store.ledger import Ledger, checkpoints, compression
from demur.store.ledger.schema import metadata
from tests.store.ledger.decisions import NOW, decided, on_postgres, on_sqlite, record, sql

# The entry that each table's edit falls on.
TARGETS = {"identity": 1, "configurations": 1, "entries": 2, "bodies": 2, "spent_approvals": 3, "activity": 6}
NUMBERS = "sequence", "base"
EDITS = {
    "longer": "CAST({0} || '0' AS {1})",
    "retyped": "CAST({0} AS {2})",
    "not UTF-8": "CAST({0} || x'ff' AS {1})",
}
CHAINED = [metadata.tables[name] for name in TARGETS]
COLUMNS = [column for table in CHAINED for column in table.columns]
COLUMN_EDITS = [
    pytest.param(column, edit, id=f"{column} {name}")
    for column in COLUMNS
    for name, edit in EDITS.items()
    if column.name not in NUMBERS or name == "longer"
]


@pytest.fixture
def ledger(ledger):
    """Entries 1, 2, 4 and 5 are assessments; 3 is a spend; 6 is activity."""
    record(ledger, decided("a"), decided("b"))
    with ledger.transaction() as transaction:
        transaction.spend("once", "sha256:b")
    record(ledger, decided("c"), decided("d"))
    with ledger.transaction() as transaction:
        transaction.note_activity(NOW, {"agent": b"{}", "episode": b"{}"})
    assert ledger.verify().intact
    return ledger


@pytest.fixture
def checkpoint(ledger):
    key = signing.new_key()
    return checkpoints.read(checkpoints.make(ledger, key), key)


def remove(where):
    return [
        f"DELETE FROM {table} WHERE {where}" for table in ("bodies", "spent_approvals", "activity", "entries")
    ]


def only_target(table):
    return f"WHERE sequence = {TARGETS[table.name]}" if "sequence" in table.c else ""


@on_sqlite
@pytest.mark.parametrize(("column", "edit"), COLUMN_EDITS)
def test_an_edit_to_any_column_names_its_entry(ledger, home, column, edit):
    types = ("BLOB", "TEXT") if column.name == "content" else ("TEXT", "BLOB")
    table = column.table
    sql(
        home,
        f"UPDATE {table.name} SET {column.name} = {edit.format(column.name, *types)} {only_target(table)}",
    )
    tampering = ledger.verify().tampering
    assert tampering.sequence == TARGETS[table.name] or "identity" in tampering.reason


@on_postgres
@pytest.mark.parametrize("column", COLUMNS, ids=str)
def test_a_changed_value_in_any_column_names_its_entry(ledger, home, column):
    table, longer = column.table, "* 10" if column.name in NUMBERS else "|| '0'"
    sql(home, f"UPDATE {table.name} SET {column.name} = {column.name} {longer} {only_target(table)}")
    tampering = ledger.verify().tampering
    assert tampering.sequence == TARGETS[table.name] or "identity" in tampering.reason


@pytest.mark.parametrize("table", CHAINED, ids=str)
def test_a_removal_from_any_table_is_caught(ledger, home, table):
    sql(home, f"DELETE FROM {table.name} {only_target(table)}")
    assert ledger.verify().tampering.sequence == (None if table.name == "identity" else TARGETS[table.name])


def swap(table):
    moves = (2, 99), (4, 2), (99, 4)
    return [f"UPDATE {table} SET sequence = {new} WHERE sequence = {old}" for old, new in moves]


@pytest.mark.parametrize(
    ("statements", "first_bad"),
    [
        (swap("entries") + swap("bodies"), 2),
        (swap("bodies"), 2),
        (remove("sequence = 1"), 1),
        (remove("sequence = 3"), 3),
        (
            [
                *remove("sequence = 4"),
                *(f"UPDATE {t} SET sequence = 4 WHERE sequence = 5" for t in ("entries", "bodies")),
            ],
            4,
        ),
        (["DELETE FROM entries WHERE sequence = 5"], 5),
        (["INSERT INTO spent_approvals VALUES (9, 'other', 'sha256:x')"], 9),
        (["INSERT INTO spent_approvals VALUES (2, 'other', 'sha256:x')"], 2),
        (["INSERT INTO bodies VALUES (3, 's', 'f', x'00', NULL)"], 3),
        (["UPDATE spent_approvals SET approval_id = 'onc', case_digest = 'esha256:b'"], 3),
        (["INSERT INTO bodies VALUES (6, 's', 'f', x'00', NULL)"], 6),
        (["DELETE FROM activity WHERE subject = 'episode'"], 6),
        *(([f"INSERT INTO activity VALUES ({n}, 'tool', 't', x'00')"], n) for n in (2, 3, 6, 9)),
        (["INSERT INTO configurations VALUES ('d', x'00')"], None),
        (["INSERT INTO identity VALUES ('second')"], None),
    ],
)
def test_reordering_removing_and_adding_are_caught(ledger, home, statements, first_bad):
    sql(home, *statements)
    assert ledger.verify().tampering.sequence == first_bad


@on_sqlite
def test_an_index_that_hides_a_spend_is_caught(ledger, home):
    [(page, size)] = sql(
        home,
        "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size"
        " WHERE type = 'index' AND tbl_name = 'spent_approvals'",
    )
    ledger.close()
    content = bytearray((home / "ledger.db").read_bytes())
    content[content.index(b"once", (page - 1) * size, page * size)] = ord("x")
    (home / "ledger.db").write_bytes(content)
    with Ledger(home) as reopened:
        assert "integrity" in reopened.verify().tampering.reason


def test_readers_refuse_what_was_altered(ledger, home):
    [(base,), (frame,)] = sql(home, "SELECT content FROM bodies WHERE sequence <= 2 ORDER BY sequence")
    body = compression.expand(frame, base)
    [(configuration,)] = sql(home, "SELECT content FROM configurations")
    sql(
        home,
        f"UPDATE bodies SET content = x'{body.replace(b'review', b'permit').hex()}' WHERE sequence = 2",
        "DELETE FROM bodies WHERE sequence = 4",
        f"UPDATE configurations SET content = x'{configuration.replace(b'none', b'some').hex()}'",
    )
    [(bodiless,)] = sql(home, "SELECT id FROM entries WHERE sequence = 4")
    for read in (
        lambda: ledger.get("b"),
        lambda: ledger.get(bodiless),
        lambda: list(ledger.assessments()),
        lambda: ledger.configuration_of(ledger.get("a").id),
    ):
        with pytest.raises(LedgerError, match="not as it was recorded"):
            read()


def test_a_checkpoint_holds_as_the_ledger_grows(ledger, checkpoint):
    record(ledger, decided("e"))
    assert ledger.verify(checkpoint).intact


def test_a_cut_tail_shows_against_a_checkpoint(ledger, home, checkpoint):
    sql(home, *remove("sequence > 3"))
    assert ledger.verify().intact
    assert ledger.verify(checkpoint).tampering.sequence == 4


def test_a_rewritten_chain_shows_against_a_checkpoint(ledger, home, checkpoint):
    sql(home, *remove("true"))
    record(ledger, *map(decided, "uvwxyz"))
    assert ledger.verify().intact
    assert "rewritten" in ledger.verify(checkpoint).tampering.reason


def test_a_checkpoint_is_bound_to_its_ledger(checkpoint, tmp_path):
    with Ledger(tmp_path / "other", database="") as other:
        assert "not the ledger" in other.verify(checkpoint).tampering.reason


def test_a_tampered_ledger_is_not_signed(ledger, home):
    sql(home, "DELETE FROM spent_approvals")
    with pytest.raises(LedgerError, match="entry 3"):
        checkpoints.make(ledger, signing.new_key())


def test_a_checkpoint_from_another_key_or_version_is_refused(ledger):
    key = signing.new_key()
    with pytest.raises(InputError, match="not trusted"):
        checkpoints.read(checkpoints.make(ledger, signing.new_key()), key)
    with pytest.raises(InputError, match="newer demur"):
        checkpoints.read(signing.sign(b'{"format": 2}', key, "demur-checkpoint"), key)
