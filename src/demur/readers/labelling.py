"""Applies a trust map to a record's fields, giving a case."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import msgspec

from demur.core.case import Case, Evidence, Kind, Severity
from demur.core.errors import ConfigurationError, InputError
from demur.core.findings import Code, Finding
from demur.files.times import order_matters, parse_time, parse_yearless
from demur.readers.fields import Fields
from demur.readers.patterns import Matcher
from demur.readers.profile import Profile
from demur.readers.spelling import LOCAL_TIME, Speller
from demur.readers.trust_map import FIELD_LISTS, Decoder, TrustMap, listed

RULE_SEPARATOR = "/"

DateOrder = Callable[["Format"], bool | None]
"""Asked only when a date could have its day or its month first."""


def untrusted_case(fields: Fields, kind: Kind, *findings: Finding) -> Case:
    evidence = tuple(Evidence(path, value) for path, value in fields.items())
    return Case(id=content_id(fields), kind=kind, evidence=evidence, findings=findings)


def content_id(fields: Fields) -> str:
    """An id for a record whose sensor gave it none."""
    return hashlib.sha256(msgspec.json.encode(fields, order="sorted")).hexdigest()[:16]


class Format:
    """A trust map, checked and ready to apply."""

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
        self._plain = Profile(trust_map)
        self._decoders = [
            (Matcher(decoder.when), Profile(trust_map, *_embedded(decoder, maps), decoder))
            for decoder in trust_map.decoders
        ]
        profiles = [self._plain, *(profile for _, profile in self._decoders)]
        self.spell = Speller(
            trust_map,
            is_system=lambda path: any(each.trusted([path]) for each in profiles),
            is_volatile=lambda path: any(each.label(path)[1] for each in profiles),
        )
        scale = trust_map.severity
        self._ranges = scale.ranges if scale else {}
        self._severities = {level.name.lower(): level for level in Severity} | {
            str(value).lower(): Severity[name.upper()]
            for name, values in (scale.levels if scale else {}).items()
            for value in values
        }
        selectors = [path for decoder in trust_map.decoders for when in listed(decoder.when) for path in when]
        ids = [path for each in trust_map.id for path in listed(each)]
        self._plain.require_system(*ids, *trust_map.time, *trust_map.sensor, *trust_map.alerts)
        self._plain.require_system(*trust_map.incident, *trust_map.incident_size, *selectors)
        self._plain.require_system(*(listed(scale.field) if scale else []))

    def profile(self, fields: Fields) -> Profile:
        for applies, profile in self._decoders:
            if applies(fields):
                return profile
        return self._plain

    def case(self, fields: Fields, kind: Kind, date_order: DateOrder) -> Case:
        spec = self.map
        profile = self.profile(fields)
        time, findings = self._event_time(fields, date_order)
        if profile.spans and time and not findings:
            findings = (Finding(Code.UNCERTAIN_TIME, "the alert sums up events at several times"),)
        level = _tidy(_first(fields, profile.severity))
        severity = self._severity(level) if level else Severity.UNKNOWN
        if severity is None:
            findings += (Finding(Code.UNREADABLE_SEVERITY, level[:40]),)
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

    def _event_time(
        self, fields: Fields, date_order: DateOrder
    ) -> tuple[datetime | None, tuple[Finding, ...]]:
        trusted = _first_path(fields, self.map.time)
        path = trusted or _first_path(fields, self.map.claimed_time)
        if not path:
            return None, ()
        text, day_first = fields[path], self.map.day_first
        if day_first is None and order_matters(text):
            day_first = date_order(self)
        zone = self._users_zone if path.endswith(LOCAL_TIME) else self._zone
        if time := parse_yearless(text, datetime.now(UTC), zone or UTC):
            return time, (Finding(Code.UNCERTAIN_TIME, f"{path} has no year, so the latest was taken"),)
        try:
            time = parse_time(text, assume=zone, day_first=day_first)
            return time, () if trusted else (Finding(Code.UNCERTAIN_TIME, f"{path} is untrusted"),)
        except InputError as error:
            doubt = (Finding(Code.UNCERTAIN_TIME, str(error)),)
        try:
            return parse_time(text, assume=UTC, day_first=day_first), doubt
        except InputError:
            return None, doubt


def _embedded(decoder: Decoder, maps: Mapping[str, TrustMap]) -> list[Decoder]:
    if not decoder.embeds:
        return []
    if decoder.embeds not in maps:
        raise ConfigurationError(f"decoder {decoder.name} embeds {decoder.embeds}, which is not a known map")
    inner = maps[decoder.embeds]

    def moved(paths: list[str]) -> list[str]:
        return [f"{decoder.under}.{path}" for path in paths]

    section = Decoder(name=decoder.name, rule=[moved(listed(part)) for part in inner.rule])
    return [msgspec.structs.replace(section, **{key: moved(getattr(inner, key)) for key in FIELD_LISTS})]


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
