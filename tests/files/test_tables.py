import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.core.errors import InputError
from demur.files.tables import MAX_ROW_CHARACTERS, BadRow, Row, column_key, read_table


def read(text):
    return list(read_table(io.StringIO(text, newline=""), "t.csv", lambda row: "id" in map(column_key, row)))


@pytest.mark.parametrize(
    "text",
    [
        "id,note\n1,a\n",
        "id;note\r\n1;a",
        "id\tnote\r1\ta\r",
        "id|note\n1|a\n",
        "id\u2756note\n1\u2756a\n",
        "sep=;\nid;note\n1;a\n",
        'Tickets, "March\n\n,\nid,note\n\n,\n1,a\n \n',
        ' id , "note"\n 1 , "a"\n',
        ",id,note,,\n,1,a,,\n",
        ",id,note\n0,1,a\n",
        "id,,note\n1,,a\nid,,note\n",
    ],
)
def test_the_same_table_however_it_was_saved(text):
    assert [row.cells for row in read(text)] == [{"id": "1", "note": "a"}]


def test_rows_carry_their_first_line():
    assert read('Title\nid,note\n1,"a\nb"\n\n2,c;d;e;f\n') == [
        Row(3, {"id": "1", "note": "a\nb"}),
        Row(6, {"id": "2", "note": "c;d;e;f"}),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("1,a,b,", "4 cells"), ("1,a", "2 cells"), ("1,a,b", "beyond the last"), ('1,"a"b,', "quote")],
)
def test_a_broken_row_is_named_and_the_next_is_read(row, cause):
    bad, good = read(f"id,note,\n{row}\n2,b,\n")
    assert bad.line == 2
    assert cause in bad.problem
    assert good == Row(3, {"id": "2", "note": "b"})


def test_an_unclosed_quote_names_the_lines_it_swallowed():
    assert read('id,note\n1,"a\n2,b\n') == [
        BadRow(2, "a quote is misplaced or never closed; lines 2 to 3 were not read")
    ]


def test_large_cells_are_read_and_oversized_ones_cannot_forge_rows():
    large, oversized = "x" * 3_000_000, "x" * MAX_ROW_CHARACTERS
    first, bad, last = read(f'id,note\n1,{large}\n2,"a\n{oversized}\n9,forged\n"\n3,c\n')
    assert first.cells["note"] == large
    assert "longer than" in bad.problem
    assert last == Row(7, {"id": "3", "note": "c"})


@pytest.mark.parametrize(("text", "cause"), [("", "no header"), ("a,b\n", "no header"), ("id,a,a\n", "'a'")])
def test_unusable_headers(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@given(st.lists(st.text(',;|\t"\r\n a')), st.sampled_from(",;|\t"))
def test_no_value_changes_how_rows_are_split(notes, delimiter):
    file = io.StringIO(newline="")
    csv.writer(file, delimiter=delimiter).writerows([("id", "note"), *enumerate(notes)])
    assert [row.cells["note"] for row in read(file.getvalue())] == [note.strip() for note in notes]
