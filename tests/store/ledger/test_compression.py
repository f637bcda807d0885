import os
from datetime import UTC, datetime

import pytest
import zstandard

from demur.core.errors import LedgerError
from demur.store.ledger import Ledger, bodies, compression, erasure, transaction
from demur.store.ledger.stored import each_assessment
from tests.store.ledger.decisions import CONFIGURATION, decided, on_sqlite, record, sql, uncompressed

BOMB = zstandard.compress(bytes(17 << 20))
UNSIZED = zstandard.ZstdCompressor(write_content_size=False).compress(b"{}")


def bases(home):
    return [base for (base,) in sql(home, "SELECT base FROM bodies ORDER BY sequence")]


def expanded(home):
    """All that the bodies hold, read as the manual says."""
    rows = {sequence: row for sequence, *row in sql(home, "SELECT sequence, content, base FROM bodies")}

    def read(content, base):
        dictionary = base and zstandard.ZstdCompressionDict(read(*rows[base]))
        return zstandard.ZstdDecompressor(dictionary).decompress(content)

    return [read(*rows[sequence]) for sequence in sorted(rows)]


def test_alerts_from_one_process_after_another_share_a_base(ledger, home):
    text, written = os.urandom(500).hex(), []
    for number in range(3):
        with Ledger(home) as other:
            written += record(other, decided(number, text))
    [(whole,), *rest] = sql(home, "SELECT length(content) FROM bodies ORDER BY sequence")
    assert bases(home) == [None, 1, 1]
    assert all(size < whole / 8 for (size,) in rest)
    assert list(ledger.assessments()) == written


def test_a_base_that_was_rolled_back_is_not_used(ledger):
    with pytest.raises(KeyboardInterrupt), ledger.transaction() as open_book:  # noqa: PT012
        open_book.append(CONFIGURATION, [decided("lost", "one text"), decided("lost too", "one text")])
        raise KeyboardInterrupt
    written = record(ledger, decided("a", "another"), decided("b", "another"))
    assert (list(ledger.assessments()), ledger.verify().intact) == (written, True)


def test_a_base_is_replaced_once_it_is_out_of_reach(ledger, home, monkeypatch):
    monkeypatch.setattr(bodies, "REACH", 2)
    for number in range(5):
        record(ledger, decided(number))
    assert bases(home) == [None, 1, 1, None, 4]


def test_old_large_and_compressed_bodies_are_read_and_erased_together(ledger, monkeypatch):
    with monkeypatch.context() as older:
        uncompressed(older)
        written = record(ledger, decided("old"))
    written += record(ledger, decided("large", "x" * compression.MOST_SHARED), *map(decided, range(40)))
    with ledger.reading() as connection:
        assert list(each_assessment(connection, [*range(50, 0, -1), 1])) == list(enumerate(written, 1))
    assert (ledger.erase(datetime.now(UTC)), ledger.verify().intact) == (42, True)


def test_erasing_a_base_leaves_none_of_its_text_and_all_of_the_rest(ledger, home, monkeypatch):
    monkeypatch.setattr(erasure, "STRIDE", 2)
    record(ledger, *(decided(number, "hush") for number in range(3)))
    cutoff = datetime.now(UTC)
    kept = record(ledger, *map(decided, "abc"))
    assert bases(home) == [None, 1, 1, 1, 1, 1]
    assert ledger.erase(cutoff) == 3
    assert bases(home) == [6, 6, None]
    assert not any(b"hush" in each for each in expanded(home))
    kept += record(ledger, decided("d"))
    assert (list(ledger.assessments()), ledger.verify().intact) == (kept, True)


def test_erasing_a_base_keeps_a_tampered_body_in_view(ledger, home):
    record(ledger, decided("a"))
    cutoff = datetime.now(UTC)
    kept, _ = record(ledger, decided("b"), decided("c"))
    sql(home, "UPDATE bodies SET content = x'28b52ffd00' WHERE sequence = 3")
    assert ledger.erase(cutoff) == 1
    assert (ledger.get("b"), ledger.verify().tampering.sequence) == (kept, 3)


@pytest.mark.parametrize("sequence", [1, 2], ids=["base", "built on it"])
@pytest.mark.parametrize("frame", [BOMB, UNSIZED, BOMB[:9]], ids=["bomb", "unsized", "cut short"])
def test_a_hostile_frame_is_tampering(ledger, home, sequence, frame):
    record(ledger, decided("a"), decided("b"))
    sql(home, f"UPDATE bodies SET content = x'{frame.hex()}' WHERE sequence = {sequence}")
    assert ledger.verify().tampering.sequence == sequence
    with pytest.raises(LedgerError, match="not as it was recorded"):
        ledger.get("b")
    assert record(ledger, decided("c")) == [ledger.get("c")]


def test_a_bomb_is_refused_unread():
    assert compression.expand(BOMB) is None
    assert compression.expand(zstandard.compress(bytes(1 << 20)), zstandard.compress(b"{}")) is None


@pytest.mark.parametrize("base", ["NULL", 2, 3, 99])
def test_another_base_is_tampering(ledger, home, base):
    record(ledger, *map(decided, "abc"))
    sql(home, f"UPDATE bodies SET base = {base} WHERE sequence = 2")
    assert ledger.verify().tampering.sequence == 2


@pytest.mark.parametrize("sequence", [2, 3, 99])
def test_a_false_row_in_bases_does_no_harm(ledger, home, sequence):
    written = record(ledger, *map(decided, "ab"))
    sql(home, f"UPDATE bases SET sequence = {sequence}")
    written += record(ledger, *map(decided, "cd"))
    assert (list(ledger.assessments()), ledger.verify().intact) == (written, True)


@on_sqlite
def test_neighbours_in_a_large_ledger_share_only_two_digits(ledger, monkeypatch):
    monkeypatch.setattr(transaction, "_LARGE", 0)
    ids = [each.id for each in record(ledger, *map(decided, range(50)))]
    assert [len(set(digits)) > 1 for digits in zip(*ids, strict=True)] == [False] * 2 + [True] * 14
    assert ledger.get(ids[7]).case_id == "7"
