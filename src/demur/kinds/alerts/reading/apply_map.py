"""Applies a trust map to a record's fields, giving a case, or one for each alert of an incident."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cached_property, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from demur.core.case import Case, Evidence, Origin, Severity
from demur.core.errors import ConfigurationError, InputError
from demur.core.findings import Code, Finding
from demur.core.kind import Kind
from demur.files.reading.documents import LOCAL_TIME
from demur.files.reading.fields import Fields, beneath, content_id, items_of, paths_at
from demur.files.times import order_matters, parse_absolute, parse_time, parse_yearless
from demur.kinds.alerts.reading.profile import Profile, Profiles
from demur.kinds.alerts.reading.spelling import Speller
from demur.kinds.alerts.reading.trust_map import Holds, Matcher, TrustMap, listed

CARRIED = "(incident)"
"""Starts the ids of the incident's own system fields, which each of its alerts carries as volatile."""
_MAX_CARRIED = 200
RULE_SEPARATOR = "/"
_LONGEST_DELAY = timedelta(minutes=30)
"""Between the time that an event claims and when the sensor saw it."""

DateOrder = Callable[["Format"], bool | None]
"""Asked only when a date could have its day or its month first."""


class _Times(NamedTuple):
    time: datetime | None = None
    start: datetime | None = None
    end: datetime | None = None
    doubt: str = ""


def untrusted_case(fields: Fields, kind: Kind, *findings: Finding) -> Case:
    evidence = tuple(Evidence(path, value) for path, value in fields.items())
    return Case(id=content_id(fields), kind=kind, evidence=evidence, findings=findings)


class Format:
    """A trust map, ready to apply. Most of it is compiled at first use, since a run meets few formats."""

    def __init__(self, trust_map: TrustMap, maps: Mapping[str, TrustMap], zone: tzinfo | None) -> None:
        self.name = trust_map.name
        self.map = trust_map
        self._users_zone = zone
        try:
            self._zone = ZoneInfo(trust_map.zone) if trust_map.zone else zone
        except (KeyError, ValueError) as error:
            raise ConfigurationError(f"trust map {self.name}: unknown zone {trust_map.zone!r}") from error
        if trust_map.holds and trust_map.holds.format not in maps:
            raise ConfigurationError(f"trust map {self.name}: {trust_map.holds.format} is not a known map")
        self.fits = Matcher(trust_map.when)
        self.is_alert = Matcher(trust_map.alerts)
        self._maps = maps
        scale = trust_map.severity
        self._ranges = scale.ranges if scale else {}
        self._severities = {level.name.lower(): level for level in Severity} | {
            str(value).lower(): Severity[name.upper()]
            for name, values in (scale.levels if scale else {}).items()
            for value in values
        }
        self._known_severity = lru_cache(maxsize=256)(self._read_severity)

    @cached_property
    def _by_decoder(self) -> list[Profiles]:
        """Raises if the map relies on a field that it does not trust."""
        spec, scale = self.map, self.map.severity
        by_decoder = [Profiles(spec, decoder, self._maps) for decoder in (*spec.decoders, None)]
        plain = by_decoder[-1].undoubted
        selectors = [path for decoder in spec.decoders for when in listed(decoder.when) for path in when]
        ids = [path for each in spec.id for path in listed(each)]
        plain.require_system(*ids, *spec.time, *spec.sensor, *spec.alerts)
        plain.require_system(*spec.incident, *spec.incident_size, *selectors)
        plain.require_system(*([*listed(scale.field), *scale.at_least] if scale else []))
        return by_decoder

    @cached_property
    def spell(self) -> Speller:
        profiles = [each.undoubted for each in self._by_decoder]
        return Speller(
            self.map,
            is_system=lambda path: any(each.trusted([path]) for each in profiles),
            is_volatile=lambda path: any(each.label(path)[1] for each in profiles),
        )

    def check(self) -> None:
        """Find any fault now, and not at the first record."""
        _ = self._by_decoder

    def profile(self, fields: Fields) -> Profile:
        for profiles in self._by_decoder:
            if profiles.applies(fields):
                break
        return profiles.choose(fields)

    def case(self, fields: Fields, kind: Kind, date_order: DateOrder) -> Case:
        spec = self.map
        profile = self.profile(fields)
        time, start, end, doubt = self._times(fields, profile, date_order)
        findings: tuple[Finding, ...] = (Finding(Code.UNCERTAIN_TIME, doubt),) if doubt else ()
        level = _tidy(_first(fields, profile.severity))
        severity = self._severity(level) if level else Severity.UNKNOWN
        if severity is None:
            findings += (Finding(Code.UNREADABLE_SEVERITY, level[:40]),)
        for path in profile.least_severity:
            if least := self._severity(_tidy(fields.get(path, ""))):
                severity = max(severity or least, least)
        incident, incident_size = self._incident(fields) if spec.incident else ("", 0)
        return Case(
            id=self._id(fields, profile, time),
            kind=kind,
            evidence=profile.evidence(fields),
            format=self.name,
            sensor=_first(fields, spec.sensor),
            rule=RULE_SEPARATOR.join(
                [_tidy(part) for each in profile.rule if (part := _first(fields, each))]
            ),
            time=time,
            start=start,
            end=end,
            severity=severity or Severity.UNKNOWN,
            title=_first(fields, spec.title),
            actors=profile.actors(fields),
            targets=profile.targets(fields),
            incident=incident,
            incident_size=incident_size,
            findings=findings,
        )

    def _id(self, fields: Fields, profile: Profile, time: datetime | None) -> str:
        for paths in profile.id:
            if not all(map(fields.get, paths)):
                continue
            if len(paths) == 1:
                return fields[paths[0]]
            # A tool writes one moment in the zone and style that each run asks for.
            parts = (str(time) if time and path in self.map.time else _tidy(fields[path]) for path in paths)
            return content_id({str(at): part for at, part in enumerate(parts)})
        return content_id(fields)

    def _severity(self, level: str) -> Severity | None:
        return self._known_severity(level) if len(level) < 40 else self._read_severity(level)

    def _read_severity(self, level: str) -> Severity | None:
        with suppress(ValueError):
            for name, (lowest, highest) in self._ranges.items():
                if lowest <= float(level) <= highest:
                    return Severity[name.upper()]
        return self._severities.get(level.lower())

    def _incident(self, fields: Fields) -> tuple[str, int]:
        path = _first_path(fields, self.map.incident)
        if not path:
            return "", 0
        size = _tidy(_first(fields, self.map.incident_size)) or "0"
        if not (size.isdecimal() and len(size) < 10):
            raise InputError(f"{size[:40]!r} is not a number of alerts")
        return self.map.incident_prefixes.get(path, "") + _tidy(fields[path]), int(size)

    def _times(self, fields: Fields, profile: Profile, date_order: DateOrder) -> _Times:
        trusted = _first_path(fields, self.map.time)
        if not (path := trusted or _first_path(fields, self.map.claimed_time)):
            return _Times()
        time, doubt = self._moment(fields, date_order, path)
        if time is None:
            return _Times(doubt=doubt)
        if not trusted:
            doubt = doubt or f"{path} is untrusted"
        if profile.spans:
            doubt = doubt or "the alert sums up events at several times"
        if not (profile.seen_at or self.map.span):
            return _Times(time, None, None, doubt)
        if witness := _first_path(fields, profile.seen_at):
            seen, _ = self._moment(fields, date_order, witness)
            if seen is None or abs(seen - time) > _LONGEST_DELAY:
                doubt = doubt or f"{path} comes from the event, and {witness} is not close to it"
        start = end = time
        for other in [each for name in self.map.span for each in paths_at(fields, name) if each != path]:
            moment, why = self._moment(fields, date_order, other)
            doubt = doubt or (why and f"{other}: {why}")
            start, end = min(start, moment or start), max(end, moment or end)
        return _Times(time, start if start < time else None, end if end > time else None, doubt)

    def _moment(self, fields: Fields, date_order: DateOrder, path: str) -> tuple[datetime | None, str]:
        """The likeliest reading of a time, and why it cannot be relied on, if it cannot."""
        text, day_first = fields[path], self.map.day_first
        if time := parse_absolute(text):
            return time, ""
        if day_first is None and order_matters(text):
            day_first = date_order(self)
        zone = self._users_zone if path.endswith(LOCAL_TIME) else self._zone
        if time := parse_yearless(text, datetime.now(UTC), zone or UTC):
            return time, f"{path} has no year, so the latest was taken"
        try:
            return parse_time(text, assume=zone, day_first=day_first), ""
        except InputError as error:
            doubt = str(error)
        try:
            return parse_time(text, assume=UTC, day_first=day_first), doubt
        except InputError:
            return None, doubt


def incident_cases(
    fields: Fields, outer: Format, holds: Holds, inner: Format, kind: Kind, date_order: DateOrder
) -> list[Case]:
    """An incident is decided through its alerts: one case for each that it carries."""
    under = holds.under
    alerts = items_of(fields, under) if under else {}
    own = {path: value for path, value in fields.items() if not (alerts and path.startswith(f"{under}["))}
    whole = outer.case(own, kind, date_order)
    if not alerts:
        return [replace(whole, findings=(Finding(Code.INCIDENT_WITHOUT_ALERTS), *whole.findings))]
    system = [item for item in whole.evidence if item.origin is Origin.SYSTEM]
    # Lists go last, so that a long run of comments cannot crowd out the verdict.
    system.sort(key=lambda item: "[" in item.id)
    carried = [replace(item, id=beneath(CARRIED, item.id), volatile=True) for item in system[:_MAX_CARRIED]]
    size = 0 if fields.get(holds.more) else max(whole.incident_size, len(alerts))
    cases = []
    for alert in alerts.values():
        spelt, repeated = inner.spell(alert, is_row=False)
        repeated += [path for path in spelt if path.startswith(CARRIED)]
        if repeated:
            case = untrusted_case(alert, kind, Finding(Code.AMBIGUOUS_RECORD, f"{repeated[0]} is repeated"))
        else:
            case = inner.case(spelt, kind, date_order)
            case = replace(case, evidence=(*case.evidence, *carried))
        cases.append(replace(case, incident=whole.incident, incident_size=size))
    return cases


def _tidy(value: str) -> str:
    value = value.strip()
    return value[:-2] if value.endswith(".0") and value[:-2].isdigit() else value


def _first(fields: Fields, paths: list[str]) -> str:
    for path in paths:
        if value := fields.get(path):
            return value
    return ""


def _first_path(fields: Fields, paths: list[str]) -> str:
    for path in paths:
        if fields.get(path):
            return path
    return ""
