"""A line that is read the quick way gives what the careful way would."""

import io

import pytest

from demur.files.reading import json_stream
from demur.files.reading.fields import flatten

LINES = [
    '{"a": 1, "b": {"c": ["x:y"], "d": [1.0, -0, -0.0, 1e22, 0.1, null, true]}}',
    '{"a": 1, "a": 2}',
    '{"a": {"b": "x", "\\u0062": "y"}}',
    '{"a": 1, "a": "\\u003a"}',
    '{"a": 1, "a": "\\u003A"}',
    '{"a": 123456789012345678901234567890, "b": -9223372036854775809, "c": 18446744073709551616}',
    '{"a": NaN, "b": 1e999}',
    '{"a": "\\ud800", "b": ["\udcff"], "c": ["\\ud83d\\ude00"]}',
    '{"a": "raw\ttab"}',
    '{"a": 1} {"b": 2}',
    '{"a": 1,}',
    '{"a": 01}',
    '{"a": ' + "9" * 5000 + "}",
    '{"a":' * 5000 + "1" + "}" * 5000,
    "[]",
    "",
]


def read(text):
    found = json_stream.json_objects(io.StringIO(text, newline=""))
    return [(line, str(each) if isinstance(each, Exception) else flatten(each)) for line, each in found]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("line", LINES, ids=range(len(LINES)))
def test_both_ways_agree(line, end, monkeypatch):
    text = end.join(['{"first": 1}', line, '{"last": 1}', ""])
    quick = read(text)
    monkeypatch.setattr(json_stream, "_plain_object", lambda _: None)
    assert quick == read(text)
