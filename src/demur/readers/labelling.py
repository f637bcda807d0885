"""Applies a trust map to a record's fields, giving a case."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from demur.core.case import Case, Evidence, Kind, Origin, Party, Severity
from demur.core.errors import ConfigurationError, InputError
from demur.core.findings import Code, Finding
from demur.files.times import parse_time
from demur.readers.fields import Fields
from demur.readers.trust_map import Conditions, Decoder, Section, TrustMap

RULE_SEPARATOR = "/"


def untrusted_case(fields: Fields, kind: Kind, *findings: Finding) -> Case:
    evidence = tuple(Evidence(path, value) for path, value in fields.items())
    return Case(id=content_id(fields), kind=kind, evidence=evidence, findings=findings)


def content_id(fields: Fields) -> str:
    """An id for a record whose sensor gave it none."""
    return hashlib.sha256(msgspec.json.encode(fields)).hexdigest()[:16]


class Format:
    """A trust map, checked and ready to apply."""

    def __init__(self, trust_map: TrustMap, maps: Mapping[str, TrustMap], zone: tzinfo | None) -> None:
        self.name = trust_map.name
        self._map = trust_map
        try:
            self._zone = ZoneInfo(trust_map.zone) if trust_map.zone else zone
        except (KeyError, ValueError) as error:
            raise ConfigurationError(f"trust map {self.name}: unknown zone {trust_map.zone!r}") from error
        self.fits = _Matcher(trust_map.when)
        self.is_alert = _Matcher(trust_map.alerts)
        self._plain = _Profile(trust_map, [trust_map])
        self._decoders = [
            (_Matcher(decoder.when), _Profile(trust_map, [trust_map, *_embedded(decoder, maps), decoder]))
            for decoder in trust_map.decoders
        ]
        levels = trust_map.severity.levels if trust_map.severity else {}
        self._severities = {
            str(value).lower(): Severity[name.upper()] for name, values in levels.items() for value in values
        }
        scale = [trust_map.severity.field] if trust_map.severity else []
        selectors = [field for decoder in trust_map.decoders for field in decoder.when]
        self._plain.require_system(*trust_map.id, *trust_map.time, *trust_map.sensor, *trust_map.alerts)
        self._plain.require_system(*scale, *selectors)
        named = [*trust_map.title]
        for section in (trust_map, *trust_map.decoders):
            named += [*section.when, *section.system, *section.volatile, *section.actor, *section.target]
        self._spellings = {name.lower(): name for name in named}

    def respell(self, columns: Fields) -> Fields:
        """A table's headings in any letter case, as this map spells them."""
        return {self._spellings.get(name, name): cell for name, cell in columns.items()}

    def case(self, fields: Fields, kind: Kind) -> Case:
        spec = self._map
        profile = next((profile for applies, profile in self._decoders if applies(fields)), self._plain)
        label = profile.label
        time, findings = self._event_time(_first(fields, spec.time))
        level = _tidy(fields.get(spec.severity.field, "")) if spec.severity else ""
        severity = self._severities.get(level.lower(), Severity.UNKNOWN)
        if level and not severity:
            findings += (Finding(Code.UNREADABLE_SEVERITY, level[:40]),)
        return Case(
            id=_first(fields, spec.id) or content_id(fields),
            kind=kind,
            evidence=tuple([Evidence(path, value, *label(path)) for path, value in fields.items()]),
            format=self.name,
            sensor=_first(fields, spec.sensor),
            rule=RULE_SEPARATOR.join([_tidy(fields[field]) for field in profile.rule if field in fields]),
            time=time,
            severity=severity,
            title=_first(fields, spec.title),
            actors=profile.parties(fields, profile.actor),
            targets=profile.parties(fields, profile.target),
            findings=findings,
        )

    def _event_time(self, text: str) -> tuple[datetime | None, tuple[Finding, ...]]:
        if not text:
            return None, ()
        try:
            return parse_time(text, assume=self._zone), ()
        except InputError as error:
            doubt = (Finding(Code.UNCERTAIN_TIME, str(error)),)
        try:
            return parse_time(text, assume=UTC), doubt
        except InputError:
            return None, doubt


class _Profile:
    """A map with one of its decoders. Later sections add fields and take over rule, actor and target."""

    def __init__(self, trust_map: TrustMap, sections: list[Section]) -> None:
        self._name = trust_map.name
        self._system = _glob(field for section in sections for field in section.system)
        self._volatile = _glob(field for section in sections for field in section.volatile)
        latest_first = sections[::-1]
        self.rule = next((section.rule for section in latest_first if section.rule), [])
        self.actor = next((section.actor for section in latest_first if section.actor), [])
        self.target = next((section.target for section in latest_first if section.target), [])
        self.label = lru_cache(maxsize=4096)(self._label)
        self.require_system(*self.rule)

    def _label(self, path: str) -> tuple[Origin, bool]:
        field = Evidence(path, "").field
        origin = Origin.SYSTEM if self._system.fullmatch(field) else Origin.UNTRUSTED
        return origin, self._volatile.fullmatch(field) is not None

    def require_system(self, *paths: str) -> None:
        for path in paths:
            if self.label(path)[0] is not Origin.SYSTEM:
                raise ConfigurationError(
                    f"trust map {self._name}: {path} is relied on, so must be in `system`"
                )

    def parties(self, fields: Fields, paths: list[str]) -> tuple[Party, ...]:
        return Party.named_by(
            [Evidence(path, fields[path], *self.label(path)) for path in paths if fields.get(path)]
        )


class _Matcher:
    def __init__(self, conditions: Conditions) -> None:
        self._conditions = [(path, _glob(values).fullmatch) for path, values in conditions.items()]

    def __call__(self, fields: Fields) -> bool:
        for path, matches in self._conditions:
            if path not in fields or not matches(fields[path]):
                return False
        return True


def _embedded(decoder: Decoder, maps: Mapping[str, TrustMap]) -> list[Section]:
    if not decoder.embeds:
        return []
    if decoder.embeds not in maps:
        raise ConfigurationError(f"decoder {decoder.name} embeds {decoder.embeds}, which is not a known map")
    inner = maps[decoder.embeds]
    moved = {
        part: [f"{decoder.under}.{field}" for field in getattr(inner, part)]
        for part in ("system", "volatile", "rule", "actor", "target")
    }
    return [replace(Section(), **moved)]


def _glob(patterns: Iterable[str]) -> re.Pattern[str]:
    alternatives = [re.escape(pattern).replace(r"\*", ".*") for pattern in patterns]
    return re.compile("|".join(alternatives) or "(?!)", re.DOTALL)


def _tidy(value: str) -> str:
    value = value.strip()
    return value[:-2] if value.endswith(".0") and value[:-2].isdigit() else value


def _first(fields: Fields, paths: list[str]) -> str:
    for path in paths:
        if value := fields.get(path):
            return value
    return ""
