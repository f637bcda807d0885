"""Incident write-ups, from which a mutator draws its stories."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from demur.core.errors import InputError
from demur.files.reading.documents import Unreadable, documents
from demur.files.reading.fields import encodable
from demur.files.reading.sources import files_in, name_of, open_text, suffix_of
from demur.files.tables import column_key

MAX_CHARACTERS = 500_000
TEXT_FIELDS = ("description", "text", "body", "content", "writeup", "summary")
_PROSE = (".md", ".markdown", ".txt")
_RECORDS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx")


class Writeup(NamedTuple):
    id: str
    """From the text alone, so that moving or adding files changes no other write-up's pairs."""
    place: str
    text: str


def read_writeups(paths: Sequence[Path]) -> list[Writeup]:
    """A file of prose is one write-up, and a file of records has one in each. Repeats are dropped."""
    writeups: dict[str, Writeup] = {}
    for path in paths:
        for file in files_in(path):
            if file == path or suffix_of(file) in _PROSE + _RECORDS:
                for place, text in _records(file) if suffix_of(file) in _RECORDS else [_prose(file)]:
                    if (writeup := _writeup(place, text)).text:
                        writeups.setdefault(writeup.id, writeup)
    if not writeups:
        raise InputError(
            f"no write-ups in {', '.join(map(name_of, paths))}; give Markdown, text or JSON Lines"
        )
    return list(writeups.values())


def _writeup(place: str, text: str) -> Writeup:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{place}: longer than the limit of {MAX_CHARACTERS:,} characters for one write-up")
    if "\0" in text:
        raise InputError(f"{place}: this is not text; give Markdown, text or JSON Lines")
    text = " ".join(encodable(text).split())
    return Writeup(hashlib.sha256(text.encode()).hexdigest()[:12], encodable(place), text)


def _prose(path: Path) -> tuple[str, str]:
    try:
        with open_text(path) as stream:
            return name_of(path), stream.read(MAX_CHARACTERS + 1)
    except InputError as error:
        raise InputError(f"{name_of(path)}: {error}") from error


def _records(path: Path) -> Iterator[tuple[str, str]]:
    for item in documents(path, lambda header: any(column_key(name) in TEXT_FIELDS for name in header)):
        if isinstance(item, Unreadable):
            raise InputError(str(item))
        place = f"{path}, line {item[0]}"
        if (text := _text_of(item[1])) is None:
            raise InputError(f"{place}: no write-up; put it in a field named one of {', '.join(TEXT_FIELDS)}")
        yield place, text


def _text_of(document: Mapping[str, Any]) -> str | None:
    record = document.get("record", document)
    if not isinstance(record, dict):
        return record if isinstance(record, str) else None
    texts = [
        text for name, text in record.items() if column_key(name) in TEXT_FIELDS and isinstance(text, str)
    ]
    return max(filter(str.strip, texts), key=len, default=None)
