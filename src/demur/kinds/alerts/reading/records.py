"""A file's records, out of their wrappers, with what those say about them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from demur.files.reading.containers import IsHeader
from demur.files.reading.documents import Notice, Skipped, Unreadable, documents
from demur.files.reading.sources import name_of
from demur.kinds.alerts.reading.envelopes import Draft, Partial, contents


class Found(NamedTuple):
    line: int
    record: dict[str, Any]


def records_in(
    path: Path, is_header: IsHeader | None = None
) -> Iterator[Found | Skipped | Unreadable | Notice]:
    name = name_of(path)
    draft = None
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
            elif (draft := record) is Draft.PREVIEW:
                yield Skipped("splunk preview")
    if draft is Draft.PREVIEW:
        yield Notice(name, "the export is partial: it ends in previews, before the final results")
