"""Files of tool calls, and histories of them."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from demur.core.case import Case, Precedent
from demur.core.errors import InputError
from demur.readers.containers import Rewound
from demur.readers.documents import Unreadable
from demur.readers.fields import MAX_RECORD, DuplicateKeys
from demur.readers.history import History, LeftOut, is_malicious
from demur.readers.json_stream import json_object, json_objects
from demur.readers.sources import name_of, open_text, suffix_of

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


def read_action_history(path: Path, to_case: Callable[[Record], Case]) -> History:
    history = History()
    for item in action_records(path):
        if isinstance(item, Unreadable):
            history.unreadable.append(item)
            continue
        line, row = item
        try:
            if (
                isinstance(row, str | DuplicateKeys)
                or "label" not in row
                or not isinstance(row.get("record"), str | dict)
            ):
                raise InputError(
                    'expected {"label": ..., "record": ...}, with a call or a command as the record'
                )
            if (malicious := is_malicious(row["label"])) is None:
                history.left_out[LeftOut.UNDETERMINED] += 1
            else:
                # A call's id is otherwise random, and one history must always give one judge.
                history.precedents.append(
                    Precedent(replace(to_case(row["record"]), id=f"line {line}"), malicious)
                )
        except InputError as error:
            history.unreadable.append(Unreadable(name_of(path), line, str(error)))
    return history
