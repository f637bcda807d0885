"""Chooses a record's trust map, and streams files through that choice."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from datetime import tzinfo
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from demur.core.case import UNKNOWN_FORMAT, Case
from demur.core.errors import ConfigurationError, InputError
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.files.reading import native
from demur.files.reading.documents import Notice, Row, Skipped, TextLine, Unreadable, column_path, documents
from demur.files.reading.fields import Fields, flatten
from demur.files.reading.json_stream import json_object
from demur.files.reading.sources import STDIN, files_in, name_of
from demur.files.times import day_comes_first
from demur.kinds.alerts.reading.apply_map import CARRIED, Format, incident_cases, untrusted_case
from demur.kinds.alerts.reading.envelopes import Found, altered_wrappers, records_in, unwrap
from demur.kinds.alerts.reading.recognition import Recogniser
from demur.kinds.alerts.reading.trust_map import load_maps
from demur.settings import Settings

_Spelt = tuple[Format, Fields, list[str]]
"""A map that fits, with the record's fields and repeated keys as that map spells them."""


def _formats(maps: Sequence[Path], zone: tzinfo | None) -> dict[str, Format]:
    known = load_maps(maps)
    formats = {name: Format(trust_map, known, zone) for name, trust_map in known.items()}
    for each in formats.values() if maps else ():  # A user's map may also be embedded in a built-in one.
        each.check()
    return formats


# One gate makes several readers. The user's own maps are read each time, since they may have been edited.
_built_in_formats = lru_cache(maxsize=4)(partial(_formats, ()))


class Reader:
    """Content never picks its own trust map: only the sensor's envelope does, among `formats`."""

    def __init__(
        self,
        *,
        kind: Kind | None = None,
        formats: Collection[str] | None = None,
        maps: Iterable[Path] = (),
        zone: tzinfo | None = None,
        day_first: bool | None = None,
    ) -> None:
        """With no `kind`, records are alerts unless a native case says otherwise."""
        own = list(maps)
        self._by_name = _formats(own, zone) if own else _built_in_formats(zone)
        self._allow(formats)
        self._kind, self._only_kind = kind or Kind.ALERT, kind
        self._day_first = day_first
        self._recogniser = Recogniser(self._by_name.values())
        self._order_in_file = lru_cache(maxsize=16)(_order_in_file)

    def limited_to(self, formats: Collection[str] | None) -> "Reader":
        """The same maps, with other formats allowed. Their files may by now hold an edit that was refused."""
        other = copy(self)
        other._allow(formats)
        return other

    def _allow(self, formats: Collection[str] | None) -> None:
        known = {name: each.map for name, each in self._by_name.items()}
        names = [*known, native.NAME, UNKNOWN_FORMAT]
        allowed = set(names if formats is None else formats)
        if strangers := sorted(allowed - set(names)):
            raise ConfigurationError(f"no trust map is named {strangers[0]}; there are: {', '.join(names)}")
        self.formats = [name for name in names if name in allowed and name != UNKNOWN_FORMAT]
        # An incident is only a way to carry alerts, so it is allowed wherever they are.
        carriers = {name for name, each in known.items() if each.holds and each.holds.format in allowed}
        self._allowed = allowed | carriers

    def read(self, path: Path) -> Iterator[Case | Skipped | Unreadable | Notice]:
        """Everything in a file or folder, in order. One bad record never stops the rest."""
        for file in files_in(path):
            self._order_in_file.cache_clear()
            yield from self._read_file(file)

    def interpret(self, record: Mapping[str, Any] | str | bytes) -> list[Case | Skipped]:
        """Like `cases`, but what is not an alert is no error."""
        return [item for each in _records(record) for item in self._interpret(each)]

    def cases(self, record: Mapping[str, Any] | str | bytes) -> list[Case]:
        """Every alert in a record, row, page or incident, or in its JSON text."""
        found = self.interpret(record)
        cases = [item for item in found if isinstance(item, Case)]
        if found and not cases:
            raise InputError(f"this {found[0].format} record is not an alert")
        return cases

    def case(self, record: Mapping[str, Any] | str | bytes) -> Case:
        """Read a record, or its JSON text, that must be exactly one case."""
        records = _records(record)
        if len(records) != 1:
            raise InputError(f"expected one record, found a page of {len(records)}")
        cases = self.cases(records[0])
        if len(cases) != 1:
            raise InputError(f"expected one alert, found an incident of {len(cases)}")
        return cases[0]

    def reasons(self, case: Case) -> list[str]:
        """Why each piece of a case's evidence has its origin."""
        if case.format not in self._by_name:
            reason = "as the record declares" if case.format == native.NAME else "no map applies"
            return [reason] * len(case.evidence)
        profile = self._by_name[case.format].profile({item.id: item.value for item in case.evidence})
        return [
            "a system field of its incident"
            if item.id.startswith(CARRIED) and item.volatile
            else profile.reason(item.id)
            for item in case.evidence
        ]

    def _read_file(self, path: Path) -> Iterator[Case | Skipped | Unreadable | Notice]:
        name = name_of(path)
        timeless = 0
        why_timeless = why_unknown = ""
        for item in records_in(path):
            if not isinstance(item, Found):
                yield item
                continue
            line, record = item
            try:
                found = self._interpret(record)
            except InputError as error:
                yield Unreadable(name, line, str(error))
                continue
            for each in found:
                if isinstance(each, Case) and each.time is None:
                    if doubt := _detail(each, Code.UNCERTAIN_TIME):
                        timeless, why_timeless = timeless + 1, why_timeless or f"line {line}: {doubt}"
                    if hint := _detail(each, Code.UNKNOWN_FORMAT):
                        why_unknown = why_unknown or f"line {line} fits no format; {hint}"
                yield each
        if why_unknown:
            yield Notice(name, why_unknown)
        if timeless:
            yield Notice(name, f"no time could be read in {timeless:,} of its records, as on {why_timeless}")

    def _interpret(self, record: Mapping[str, Any]) -> Sequence[Case | Skipped]:
        fields, repeated = record.fields() if isinstance(record, Row) else flatten(record)
        if repeated:
            return self._ambiguous(fields, f"the key {repeated[0]} is repeated")
        fitting = (
            self._fitting_line(record) if isinstance(record, TextLine) else self._fitting(record, fields)
        )
        allowed = [each for each in fitting if each[0].name in self._allowed]
        is_native = native.MARKER in fields and native.NAME in self._allowed
        if len(allowed) + is_native > 1:
            names = [each[0].name for each in allowed] + [native.NAME] * is_native
            return self._ambiguous(fields, f"it fits {' and '.join(names)}")
        if is_native:
            case = native.native_case(record, fields, self._kind)
            if self._only_kind not in (None, case.kind):  # It would otherwise choose its own rules.
                raise InputError(f"the record is of kind {case.kind}, but {self._kind}s are being read")
            return [case]
        if not fitting and native.MARKER not in fields and type(record) is dict:
            return self._unrecognised(record, fields)
        if not allowed:
            # Read with no map, it would slip past every policy rule that names its rule or severity.
            strangers = [Finding(Code.NEW_SOURCE, each[0].name) for each in fitting]
            return [untrusted_case(fields, self._kind, Finding(Code.UNKNOWN_FORMAT), *strangers)]
        ((chosen, spelt, repeated),) = allowed
        if repeated:
            return self._ambiguous(fields, f"the key {repeated[0]} is repeated")
        if not spelt:
            return self._ambiguous(fields, f"the file is {chosen.name}, but this line is not")
        if not chosen.is_alert(spelt):
            if len(fitting) > 1:  # Or added keys would hide an alert of a format that is not allowed.
                return self._ambiguous(fields, f"it fits {' and '.join(each[0].name for each in fitting)}")
            return [Skipped(chosen.name)]
        order = partial(self._date_order, record)
        if holds := chosen.map.holds:
            return incident_cases(spelt, chosen, holds, self._by_name[holds.format], self._kind, order)
        return [chosen.case(spelt, self._kind, order)]

    def _unrecognised(self, record: dict[str, Any], fields: Fields) -> Sequence[Case | Skipped]:
        """A shipper may have added its own keys to a wrapper."""
        hint = ""
        for added, inside, certain in altered_wrappers(record):
            if certain:
                return [item for each in inside for item in self._interpret(each)]
            if any(self._fitting(each, flatten(each)[0]) for each in inside[:1]):
                keys = ", ".join(repr(str(key)[:40]) for key in added[:5])
                hint = f"it would be read as a wrapper of known records without the keys {keys}"
        return [untrusted_case(fields, self._kind, Finding(Code.UNKNOWN_FORMAT, hint))]

    def _fitting(self, record: Mapping[str, Any], fields: Fields) -> list[_Spelt]:
        fitting = []
        for candidate in self._recogniser.candidates(tuple(record)):
            spelt, repeated = candidate.spell(fields, is_row=isinstance(record, Row))
            if candidate.fits(spelt):
                fitting.append((candidate, spelt, repeated))
        return fitting

    def _fitting_line(self, line: TextLine) -> list[_Spelt]:
        grammars = self._recogniser.grammars
        chosen = self._recogniser.for_text(line.first)
        if not any(each.name in self._allowed for each in chosen):
            # The operator named the format, so a banner or a cut first line need not decide.
            pinned = [each for each in grammars if each.name in self._allowed]
            chosen = pinned if len(pinned) == len(self.formats) == 1 else chosen
        return [(each, *grammars[each].fields(line.text)) for each in chosen]

    def _date_order(self, record: Mapping[str, Any], chosen: Format) -> bool | None:
        if self._day_first is None and isinstance(record, Row) and record.file not in (None, STDIN):
            return self._order_in_file(record.file, chosen)
        return self._day_first

    def _ambiguous(self, fields: Fields, why: str) -> list[Case]:
        return [untrusted_case(fields, self._kind, Finding(Code.AMBIGUOUS_RECORD, why))]


def _records(record: Mapping[str, Any] | str | bytes) -> Sequence[Mapping[str, Any]]:
    if isinstance(record, str | bytes):
        record = json_object(record)
    if not isinstance(record, Mapping):
        raise InputError(f"expected a record, found {type(record).__name__}")
    return list(unwrap(record)) if isinstance(record, dict) else [record]


def _order_in_file(file: Path, chosen: Format) -> bool | None:
    """A second pass over a table's own time columns; text elsewhere in it has no say."""
    if not file.is_file():
        return None
    rows = (item[1] for item in documents(file) if not isinstance(item, Unreadable))
    return day_comes_first(
        str(cell)
        for row in rows
        for heading, cell in row.items()
        if chosen.spell.heading(column_path(heading)) in (*chosen.map.time, *chosen.map.span)
    )


def _detail(case: Case, code: Code) -> str:
    return next((each.detail for each in case.findings if each.code is code), "")


def make_reader(settings: Settings, history_formats: Collection[str] | None = None) -> Reader:
    formats = settings.formats or history_formats
    return Reader(
        kind=settings.kind,
        formats=formats,
        maps=settings.maps,
        zone=settings.timezone,
        day_first=settings.day_first,
    )
