"""Files of tool calls."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from demur.core.errors import InputError
from demur.files.reading.containers import Rewound
from demur.files.reading.documents import Unreadable
from demur.files.reading.fields import MAX_RECORD
from demur.files.reading.json_stream import json_object, json_objects
from demur.files.reading.sources import name_of, open_text, suffix_of

Record = dict[str, Any] | str

_DOCUMENT = re.compile(r"\{\s*$|\[\s*(?:[{\]]|$)")
_JSON_LINE = re.compile(r'\{\s*"|"(?:[^"\\]|\\.)*+"\s*$')


def action_records(path: Path) -> Iterator[tuple[int, Record] | Unreadable]:
    """Calls as JSON objects, or shell commands one a line, bare or as JSON strings."""
    try:
        with open_text(path) as text:
            stream = Rewound(text)
            first = next(stream.preview(), "").strip()
            is_json = suffix_of(path) in (".json", ".jsonl", ".ndjson") or _JSON_LINE.match(first) is not None
            for line, record in json_objects(stream) if _DOCUMENT.match(first) else _by_line(stream, is_json):
                yield (
                    Unreadable(name_of(path), line, str(record))
                    if isinstance(record, InputError)
                    else (line, record)
                )
    except InputError as error:
        yield Unreadable(name_of(path), None, str(error))


def _by_line(stream: Rewound, is_json: bool) -> Iterator[tuple[int, Record | InputError]]:
    for number, line in enumerate(stream.lines(MAX_RECORD), 1):
        try:
            if len(line) > MAX_RECORD:
                raise InputError(f"larger than the limit of {MAX_RECORD >> 20} MiB for one record")
            if text := line.strip("\ufeff \t\r\n"):
                yield (
                    number,
                    text if not is_json else json.loads(text) if text[0] == '"' else json_object(text),
                )
        except json.JSONDecodeError:
            yield number, InputError("not valid JSON")
        except InputError as error:
            yield number, error
