"""Takes records out of the wrappers that search APIs and exports put round them."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from demur.files.reading.documents import Notice, Skipped, Unreadable, documents
from demur.files.reading.fields import keep_duplicates
from demur.files.reading.json_stream import json_value
from demur.files.reading.sources import name_of
from demur.files.tables import IsHeader
from demur.kinds.alerts.reading.trust_map import listed

_MAX_SHARED = 20_000
"""Characters that a wrapper may have copied to each of its records."""


class Partial(NamedTuple):
    """The reply says that there are more records than it holds."""

    sign: str


class Stage(Enum):
    """Splunk streams early results, then sends them all again."""

    PREVIEW = auto()
    FINAL = auto()


class _Envelope(Struct, frozen=True, forbid_unknown_fields=True):
    holds: str
    beside: frozenset[str] = frozenset()
    needs: frozenset[str] = frozenset()
    signs: frozenset[str] = frozenset()
    columns: str = ""
    as_text: bool = False
    partial: list[str] = []
    total: str = ""
    preview: str = ""
    shares: bool = False


@cache
def _envelopes() -> dict[str, list[_Envelope]]:
    text = Path(__file__).with_name("envelopes.toml").read_bytes()
    by_key: dict[str, list[_Envelope]] = {}
    for envelope in msgspec.toml.decode(text, type=dict[str, _Envelope]).values():
        by_key.setdefault(envelope.holds, []).append(envelope)
    return by_key


def unwrap(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the records inside, or the document itself."""
    return (item for item in contents(document) if not isinstance(item, Partial | Stage))


def contents(document: dict[str, Any], depth: int = 4) -> Iterator[dict[str, Any] | Partial | Stage]:
    """The records, and what their wrappers say about them.

    A wrapper is recognised only if it has no key but its own. So a key added to an alert can neither
    swap the alert for something nested in it nor make it vanish as an empty page.
    """
    envelopes = _envelopes()
    if depth and type(document) is dict and not envelopes.keys().isdisjoint(document):
        for envelope in (each for key in document for each in envelopes.get(key, ())):
            if (records := _records(document, envelope)) is None:
                continue
            if envelope.preview and document.get(envelope.preview) is True:
                yield Stage.PREVIEW
                return
            if envelope.preview:
                yield Stage.FINAL
            for record in records:
                # A row's columns come from a query, and a match's from an event, so none is a wrapper.
                yield from [record] if envelope.columns or envelope.shares else contents(record, depth - 1)
            yield from _signs_of_more(document, envelope, len(records))
            return
    yield document


class Altered(NamedTuple):
    """A wrapper to which something has added keys."""

    added: list[str]
    records: list[dict[str, Any]]
    certain: bool
    """It still has keys that only this wrapper has."""


def altered_wrappers(document: dict[str, Any]) -> Iterator[Altered]:
    """Only for a document that fits no map, or added keys could swap an alert for something nested in it."""
    for envelope in (each for key in document for each in _envelopes().get(key, ()) if not each.shares):
        own = {envelope.holds, *envelope.beside, *envelope.needs}
        added = [key for key in document if key not in own]
        inside = _records({key: document[key] for key in document if key in own}, envelope)
        if added and inside:
            records = [record for each in inside for record in unwrap(each)]
            yield Altered(added, records, bool(envelope.signs) and envelope.signs <= document.keys())


def _records(document: dict[str, Any], envelope: _Envelope) -> list[dict[str, Any]] | None:
    if not envelope.needs <= document.keys():
        return None
    if envelope.shares:
        return _sharing(document, envelope)
    if document.keys() - envelope.beside - envelope.needs != {envelope.holds}:
        return None
    content = document[envelope.holds]
    if envelope.preview and content is True:
        return []
    if envelope.as_text and isinstance(content, str):
        content = json_value(content)
    records = content if isinstance(content, list) else [content]
    if envelope.columns:
        return _named_rows(document[envelope.columns], records)
    return records if all(isinstance(record, dict) for record in records) else None


def _sharing(document: dict[str, Any], envelope: _Envelope) -> list[dict[str, Any]] | None:
    """Unknown keys go with each record, of which there must be one, so here too nothing can vanish."""
    records = document[envelope.holds]
    if not (records and isinstance(records, list) and all(isinstance(each, dict) for each in records)):
        return None
    shared = {key: document[key] for key in document if key != envelope.holds and key not in envelope.beside}
    values = [*shared, *(item for value in shared.values() for item in listed(value))]
    if any(isinstance(value, dict | list) for value in values):
        return None
    if sum(len(str(value)) + 10 for value in values) > _MAX_SHARED:
        return None
    return [shared | {envelope.holds: record} for record in records]


def _named_rows(columns: object, rows: list[Any]) -> list[dict[str, Any]] | None:
    if not isinstance(columns, list):
        return None
    names: list[Any] = [each.get("name") if isinstance(each, dict) else each for each in columns]
    if not all(isinstance(name, str) for name in names):
        return None
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return None
    return [keep_duplicates(list(zip(names, row, strict=True))) for row in rows]


def _signs_of_more(document: dict[str, Any], envelope: _Envelope, held: int) -> Iterator[Partial]:
    for sign in envelope.partial:
        key, _, inner = sign.partition("/")
        value = document.get(key)
        if (isinstance(value, dict) and value.get(inner)) if inner else value:
            yield Partial(f"{sign} is set")
    total = document.get(envelope.total)
    total = total.get("value") if isinstance(total, dict) else total
    if isinstance(total, int) and total > held:
        yield Partial(f"it holds {held:,} of {total:,} records")


class Found(NamedTuple):
    line: int
    record: dict[str, Any]


def records_in(
    path: Path, is_header: IsHeader | None = None
) -> Iterator[Found | Skipped | Unreadable | Notice]:
    name = name_of(path)
    stage = None
    for item in documents(path, is_header):
        if isinstance(item, Unreadable):
            yield item
            continue
        line, document = item
        for record in contents(document):
            if isinstance(record, dict):
                yield Found(line, record)
            elif isinstance(record, Partial):
                yield Notice(name, f"the reply on line {line} is partial: {record.sign}")
            elif (stage := record) is Stage.PREVIEW:
                yield Skipped("splunk preview")
    if stage is Stage.PREVIEW:
        yield Notice(name, "the export is partial: it ends in previews, before the final results")
