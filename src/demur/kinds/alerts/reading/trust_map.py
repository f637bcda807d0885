"""Trust maps: for one format, which fields an outsider cannot write, and what they mean."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from demur.core.errors import ConfigurationError
from demur.files.reading.fields import ANY_POSITION, Fields, beneath, paths_at
from demur.files.toml import read_toml

_T = TypeVar("_T")
_S = TypeVar("_S", bound="Section")
_BUILT_IN = Path(__file__).with_name("maps")
_NUMBER = "<number>"
FIELD_LISTS = ("system", "volatile", "bookkeeping", "triage", "untrusted", "actor", "target")

Conditions = dict[str, list[str]]
"""For each field, the values or `*` patterns of which it must match one. With none, it must be absent."""
When = Conditions | list[Conditions]
"""Of several sets of conditions, one must hold."""
_Level = Literal["unknown", "informational", "low", "medium", "high", "critical"]


class Parties(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One party for each item of the list `each` that meets `when`; with no list, one for the record."""

    each: str = ""
    when: When = {}
    unless: When = []
    names: tuple[str, ...] = ("",)
    """Fields within the item; by default, the item itself."""
    claimed: bool = False
    """The record does not show that they played this part, so they are untrusted as parties."""


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    when: When = {}
    system: list[str] = []
    volatile: list[str] = []
    bookkeeping: list[str] = []
    """Ids, times, links and counters: system and volatile."""
    triage: list[str] = []
    """Written after the alert was raised: system and volatile, with everything beneath them."""
    untrusted: list[str] = []
    """Exceptions to all of the above."""
    rule: list[str | list[str]] = []
    """The fields that together tell detections apart. Of an inner list, the first present is used."""
    actor: list[str] = []
    """Fields that name the same actor, used if `actors` finds none; likewise `target`."""
    target: list[str] = []
    actors: list[Parties] = []
    targets: list[Parties] = []
    includes: dict[str, list[str]] = {}
    """For a part in parts.toml, each field under which the record has one. Its lists join these."""


class Decoder(Section, frozen=True, kw_only=True):
    """Extends a map for some of its records. The first whose `when` holds applies."""

    name: str
    embeds: str = ""
    """Another map, whose records this decoder carries under the field `under`."""
    under: str = ""
    spans: bool = False
    """The record sums up several events, so its one time cannot show that they all lie in a window."""
    seen_at: list[str] = []
    """For a time that was copied from the event: when the sensor saw it. The two must be close."""


class Doubt(Section, frozen=True, kw_only=True):
    """Makes the fields in its `untrusted` so for some records, whichever decoder applies."""

    name: str
    unless: When = []
    unless_equal: list[tuple[str, str]] = []
    """Pairs of fields, any of which lifts the doubt if both have one value."""


class SeverityScale(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    field: str | list[str]
    at_least: list[str] = []
    """The rule's own severity, where an event or an analyst can lower `field`. The highest counts."""
    levels: dict[_Level, list[str | int]] = {}
    """Beside the levels' own names."""
    ranges: dict[_Level, tuple[float, float]] = {}


class Holds(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where an incident may carry its alerts, and the map that reads them."""

    under: str = ""
    format: str
    more: str = ""
    """A field that is set when the incident has more alerts than it carries."""


class TrustMap(Section, frozen=True, kw_only=True):
    """`when` or `line` recognises the sensor's records. Whatever is not listed is untrusted."""

    version: Literal[1]
    name: str
    line: str = ""
    """For text files: a regular expression whose named groups are a line's fields."""
    keys: Literal["exact", "dotted", "capitalised"] = "exact"
    json: list[str] = []
    """Fields whose text is itself JSON."""
    pairs: list[str] = []
    """Fields whose text is a run of `Name: value`."""
    alerts: Conditions = {}
    """Records that fit the map but not these conditions are not alerts."""
    holds: Holds | None = None
    """Set if the records are incidents."""
    id: list[str | list[str]] = []
    """The first present is used. An inner list gives a digest of its fields, if all are present."""
    time: list[str] = []
    """Here and in the lists below, the first field present is used."""
    claimed_time: list[str] = []
    """Untrusted times: shown, but never matched to a window."""
    span: list[str] = []
    """Times of the other events that an alert sums up. All count, and they can only narrow an approval."""
    sensor: list[str] = []
    title: list[str] = []
    incident: list[str] = []
    incident_size: list[str] = []
    incident_prefixes: dict[str, str] = {}
    """Keeps another tool's incident numbers apart from this one's."""
    zone: str = ""
    """The time zone that the format documents for times written without one; likewise `day_first`."""
    day_first: bool | None = None
    severity: SeverityScale | None = None
    decoders: list[Decoder] = []
    doubts: list[Doubt] = []


def listed(one_or_more: _T | list[_T]) -> list[_T]:
    return one_or_more if isinstance(one_or_more, list) else [one_or_more]


def glob(patterns: Iterable[str]) -> re.Pattern[str]:
    alternatives = [re.escape(pattern).replace(r"\*", ".*") for pattern in patterns]
    return re.compile("|".join(alternatives) or "(?!)", re.DOTALL)


def _accepting(values: list[str]) -> re.Pattern[str]:
    # Data frames write 5710 as 5710.0.
    number = r"\s*[0-9]+(?:\.0)?\s*|" if _NUMBER in values else ""
    return re.compile(number + glob(value for value in values if value != _NUMBER).pattern, re.DOTALL)


class Matcher:
    """An empty value counts as absent, as it must in a table."""

    def __init__(self, when: When) -> None:
        self._alternatives = [
            [
                (path, ANY_POSITION in path, _accepting(values).fullmatch if values else None)
                for path, values in conditions.items()
            ]
            for conditions in listed(when)
        ]

    def __call__(self, fields: Fields) -> bool:
        for conditions in self._alternatives:
            for path, in_list, matches in conditions:
                if in_list:
                    found = (fields[name] for name in paths_at(fields, path))
                    value = next((each for each in found if not matches or matches(each)), None)
                else:
                    value = fields.get(path)
                if not (value and matches(value)) if matches else value:
                    break
            else:
                return True
        return False


def load_maps(paths: Iterable[Path] = ()) -> dict[str, TrustMap]:
    """The built-in maps and the user's, by name. A user's map replaces a built-in one of its name."""
    files = [file for path in paths for file in (sorted(path.glob("*.toml")) if path.is_dir() else [path])]
    return {trust_map.name: trust_map for trust_map in (*_built_in(), *map(_load, files))}


@cache
def _built_in() -> list[TrustMap]:
    return [_load(path) for path in sorted(_BUILT_IN.glob("*.toml"))]


def _load(path: Path) -> TrustMap:
    trust_map = read_toml(path, TrustMap, "a trust map")
    if not (trust_map.line or (trust_map.when and all(listed(trust_map.when)))):
        raise ConfigurationError(f"{path}: `when` must name the fields by which its records are recognised")
    for doubt in trust_map.doubts:
        bare = Doubt(name=doubt.name, when=doubt.when, unless=doubt.unless, unless_equal=doubt.unless_equal)
        if doubt != replace(bare, untrusted=doubt.untrusted):
            raise ConfigurationError(f"{path}: the doubt {doubt.name!r} may only list `untrusted` fields")
    return replace(_whole(trust_map, path), decoders=[_whole(each, path) for each in trust_map.decoders])


def _whole(section: _S, source: Path) -> _S:
    """The section with the fields of the parts that it includes."""
    lists = {key: list(getattr(section, key)) for key in FIELD_LISTS}
    for name, places in section.includes.items():
        if name not in _parts():
            raise ConfigurationError(f"{source}: no part is named {name}; there are: {', '.join(_parts())}")
        part = _whole(_parts()[name], source)
        for key, paths in lists.items():
            paths.extend(beneath(place, path) for place in places for path in getattr(part, key))
    return replace(section, **lists)


@cache
def _parts() -> dict[str, Section]:
    return read_toml(_BUILT_IN.with_name("parts.toml"), dict[str, Section], "a list of parts")
