"""Chooses a record's trust map, and streams files through that choice."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from demur.core.case import UNKNOWN_FORMAT, Case, Kind
from demur.core.errors import ConfigurationError, InputError
from demur.core.findings import Code, Finding
from demur.readers import native
from demur.readers.documents import Row, Unreadable, documents
from demur.readers.envelopes import unwrap
from demur.readers.fields import Fields, flatten
from demur.readers.json_stream import json_object
from demur.readers.labelling import Format, untrusted_case
from demur.readers.sources import name_of
from demur.readers.trust_map import load_maps

__all__ = ["Reader", "Skipped", "Unreadable"]


class Skipped(NamedTuple):
    """A record of a known format that is not an alert."""

    format: str


class Reader:
    """Content never picks its own trust map: only the sensor's envelope does, among `formats`."""

    def __init__(
        self,
        *,
        kind: Kind = Kind.ALERT,
        formats: Collection[str] | None = None,
        maps: Iterable[Path] = (),
        zone: tzinfo | None = None,
    ) -> None:
        known = load_maps(maps)
        names = [*known, native.NAME, UNKNOWN_FORMAT]
        allowed = names if formats is None else formats
        if strangers := sorted(set(allowed) - set(names)):
            raise ConfigurationError(f"no trust map is named {strangers[0]}; there are: {', '.join(names)}")
        self._kind = kind
        every = [Format(trust_map, known, zone) for trust_map in known.values()]
        self._formats = [each for each in every if each.name in allowed]
        self._other_formats = [each for each in every if each.name not in allowed]
        self._native = native.NAME in allowed
        self.formats = [name for name in names if name in allowed and name != UNKNOWN_FORMAT]

    def read(self, path: Path) -> Iterator[Case | Skipped | Unreadable]:
        """Everything in a file, in order. One bad record never stops the rest."""
        for item in documents(path):
            if isinstance(item, Unreadable):
                yield item
                continue
            line, document = item
            for record in unwrap(document):
                try:
                    yield self._interpret(record)
                except InputError as error:
                    yield Unreadable(name_of(path), line, str(error))

    def case(self, record: Mapping[str, Any] | str | bytes) -> Case:
        """Read a record, or its JSON text, that must be exactly one case."""
        if isinstance(record, str | bytes):
            record = json_object(record)
        if not isinstance(record, Mapping):
            raise InputError(f"expected a record, found {type(record).__name__}")
        records = list(unwrap(record)) if isinstance(record, dict) else [record]
        if len(records) != 1:
            raise InputError(f"expected one record, found a page of {len(records)}")
        case = self._interpret(records[0])
        if isinstance(case, Skipped):
            raise InputError(f"this {case.format} record is not an alert")
        return case

    def _interpret(self, record: Mapping[str, Any]) -> Case | Skipped:
        fields, repeated = record.fields() if isinstance(record, Row) else flatten(record)
        if repeated:
            return self._ambiguous(fields, f"the key {repeated[0]} is repeated")

        def fitting(formats: list[Format]) -> list[Format]:
            return [each for each in formats if each.fits(spelt_for(each))]

        def spelt_for(chosen: Format) -> Fields:
            return chosen.respell(fields) if isinstance(record, Row) else fields

        allowed = fitting(self._formats)
        is_native = self._native and native.MARKER in fields
        if len(allowed) + is_native > 1:
            names = [each.name for each in allowed] + [native.NAME] * is_native
            return self._ambiguous(fields, f"it fits {' and '.join(names)}")
        if is_native:
            return native.native_case(record, fields, self._kind)
        if not allowed:
            # Read with no map, it would slip past every policy rule that names its rule or severity.
            strangers = [Finding(Code.NEW_SOURCE, each.name) for each in fitting(self._other_formats)]
            return untrusted_case(fields, self._kind, Finding(Code.UNKNOWN_FORMAT), *strangers)
        (chosen,) = allowed
        fields = spelt_for(chosen)
        return chosen.case(fields, self._kind) if chosen.is_alert(fields) else Skipped(chosen.name)

    def _ambiguous(self, fields: Fields, why: str) -> Case:
        return untrusted_case(fields, self._kind, Finding(Code.AMBIGUOUS_RECORD, why))
