import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.core.case import Case
from demur.files.reading import json_stream
from demur.files.reading.documents import Skipped, Unreadable
from demur.kinds.alerts.reading.reader import Reader
from tests.support.records import eve, json_lines, wazuh

RECORDS = [wazuh(id=str(number)) for number in (1, 2, 3)]
ONE, TWO, THREE = (json.dumps(record) for record in RECORDS)
PRETTY = [json.dumps(record, indent=2) for record in RECORDS]


@pytest.fixture
def read(tmp_path):
    def read(content, name="alerts.json"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(Reader().read(path))

    return read


def outline(items):
    return [item.id if isinstance(item, Case) else f"line {item.line}" for item in items]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(json_lines(*RECORDS), id="lines"),
        pytest.param(f"\ufeff{ONE}\r\n\r\n  {TWO}\r\n\ufeff{THREE}", id="windows, blank lines, joined files"),
        pytest.param(f"{ONE}\r{TWO}\r{THREE}\r", id="carriage returns"),
        pytest.param(json.dumps(RECORDS), id="array"),
        pytest.param(json.dumps(RECORDS, indent=4), id="pretty array"),
        pytest.param("\n".join(PRETTY), id="pretty objects"),
        pytest.param(gzip.compress(json_lines(*RECORDS).encode()), id="gzip, whatever its name"),
        pytest.param(json_lines(*({"_id": "x", "_source": each} for each in RECORDS)), id="search hits"),
        pytest.param(
            json.dumps({"took": 3, "hits": {"total": 3, "hits": [{"_source": each} for each in RECORDS]}}),
            id="search response",
        ),
    ],
)
def test_every_layout_gives_the_same_cases(read, content):
    assert read(content) == [Reader().case(record) for record in RECORDS]


@pytest.mark.parametrize(
    ("broken", "problem"),
    [
        (TWO[:-1], "not valid JSON"),
        (TWO[:40], "not valid JSON"),
        ('{"data":', "not valid JSON"),
        ("oops", "not a JSON object"),
        ("42", "not a JSON object"),
        ("[1, 2]", "not a JSON object"),
        ('{"n": ' + "9" * 5000 + "}", "number too long"),
        ('{"a":' * 100 + "1" + "}" * 100, "nested deeper"),
        ('{"a":' * 50_000, "nested deeper"),
        (json.dumps({"a": "x" * (3 << 20)}), "larger than the limit"),
        (json.dumps({"a": [0] * 60_000}), "more than the limit"),
        (json.dumps({"k" * 5000: [0]}), "field name longer"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_record_is_named_and_the_rest_are_read(read, broken, problem):
    items = read(f"{ONE}\n{broken}\n{THREE}\n{TWO}\n")
    assert outline(items) == ["1", "line 2", "3", "2"]
    assert problem in items[1].problem


def test_a_broken_pretty_record_is_skipped_whole(read):
    text = json.dumps(RECORDS, indent=2).replace('"id": "2"', '"id": two')
    assert outline(read(text)) == ["1", f"line {PRETTY[0].count(chr(10)) + 3}", "3"]


def test_a_document_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_DOCUMENT", 1 << 20)
    assert outline(read(f'{ONE}\n{{"a": "{"x" * (3 << 20)}"}}\n{THREE}')) == ["1", "line 2", "3"]


def test_a_cut_file_is_never_taken_for_a_whole_one(read):
    assert outline(read(f"[\n{ONE},\n{TWO}")) == ["1", "2", "line 3"]
    *cases, last = read(gzip.compress(json_lines(*RECORDS).encode())[:-6])
    assert outline(cases) == ["1", "2", "3"]
    assert "gzip" in last.problem


def test_utf16_is_named_once(read):
    (item,) = read(json_lines(*RECORDS).encode("utf-16"))
    assert "UTF-8" in item.problem


def test_stray_bytes_and_lone_surrogates_stay_as_text(read):
    (case,) = read(b'{"a": "caf\xe9", "b\\ud800": "\\udfff"}')
    assert [(item.id, item.value) for item in case.evidence] == [("a", "caf\\udce9"), ("b\\ud800", "\\udfff")]


def test_a_missing_file_is_named(tmp_path):
    assert list(Reader().read(tmp_path / "no")) == [
        Unreadable(str(tmp_path / "no"), None, "No such file or directory")
    ]


def test_records_that_are_not_alerts_are_skipped(read):
    assert read(json_lines(eve(event_type="flow"))) == [Skipped("suricata")]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(
    st.lists(st.dictionaries(st.text(), json_values, max_size=3)),
    st.none() | st.integers(0, 3),
    st.integers(1, 40),
)
def test_streaming_agrees_with_json_loads_wherever_chunks_end(records, indent, chunk):
    class Trickle(io.StringIO):
        def readline(self, _):
            return super().readline(chunk)

    stream = Trickle(json.dumps(records, indent=indent))
    assert [value for _, value in json_stream.json_objects(stream)] == records


@given(st.text(alphabet='{}[]",:\\ \n\r\x0b\x1c1a'))
def test_any_text_ends_in_objects_or_named_errors(text):
    for line, _ in json_stream.json_objects(io.StringIO(text, newline="")):
        assert 1 <= line <= text.count("\n") + 1
