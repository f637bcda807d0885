"""A map with one of its decoders: the origin of each field, and who the parties are."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from msgspec.structs import replace

from demur.core.case import Evidence, Origin, Party
from demur.core.errors import ConfigurationError
from demur.core.memo import Memo
from demur.files.reading.fields import Fields, beneath, items_of
from demur.kinds.alerts.reading.trust_map import (
    FIELD_LISTS,
    Decoder,
    Doubt,
    Matcher,
    Parties,
    Section,
    TrustMap,
    When,
    glob,
    listed,
)

_NOBODY = frozenset({"", "-", "unknown", "n/a", "<NA>"})
_VOLATILE = ("bookkeeping", "triage", "volatile")
_SYSTEM = ("triage", "bookkeeping", "system")


class Profile:
    """Later sections add fields and take over rule, actor and target."""

    def __init__(self, trust_map: TrustMap, *additions: Section) -> None:
        self._name = trust_map.name
        self._sections = [trust_map, *additions]
        self._system = glob(pattern for _, _, pattern in self._patterns(*_SYSTEM))
        self._volatile = glob(pattern for _, _, pattern in self._patterns(*_VOLATILE))
        self._untrusted = glob(pattern for _, _, pattern in self._patterns("untrusted"))
        self.label = lru_cache(maxsize=4096)(self._label)
        # A sensor's records come in few shapes.
        self._labels = Memo(self._label_all, lambda paths: sum(map(len, paths)) + 200, budget=200_000)
        latest_first = self._sections[::-1]
        rule = next((section.rule for section in latest_first if section.rule), [])
        self.rule = [self.trusted(listed(part)) for part in rule]
        acting = next((each for each in latest_first if each.actor or each.actors), trust_map)
        targeted = next((each for each in latest_first if each.target or each.targets), trust_map)
        self.actors = _PartyFinder(self, acting.actors, acting.actor)
        self.targets = _PartyFinder(self, targeted.targets, targeted.target)
        self.id = [paths for paths in map(listed, trust_map.id) if self.trusted(paths) == paths]
        self.spans = any(isinstance(each, Decoder) and each.spans for each in additions)
        self.seen_at = [path for each in additions if isinstance(each, Decoder) for path in each.seen_at]
        self.severity = self.trusted(listed(trust_map.severity.field)) if trust_map.severity else []
        self.least_severity = self.trusted(trust_map.severity.at_least) if trust_map.severity else []
        self.require_system(*(path for part in self._sections[-1].rule for path in listed(part)))

    def evidence(self, fields: Fields) -> tuple[Evidence, ...]:
        return tuple(map(Evidence, fields, fields.values(), *self._labels[tuple(fields)]))

    def trusted(self, paths: list[str]) -> list[str]:
        return [path for path in paths if self.label(path)[0] is Origin.SYSTEM]

    def require_system(self, *paths: str) -> None:
        for path in paths:
            if not self.trusted([path]):
                raise ConfigurationError(
                    f"trust map {self._name}: {path} is relied on, so must be in `system`"
                )

    def reason(self, path: str) -> str:
        """Which line of which map gave a field its origin."""
        field = Evidence(path, "").field
        for section, key, pattern in self._patterns("untrusted", *_SYSTEM, "volatile"):
            if glob([pattern]).fullmatch(field):
                return f"{self._place(section)}: {key} {pattern}"
        last = next(each for each in reversed(self._sections) if not isinstance(each, Doubt))
        return f"{self._place(last)}: not listed"

    def _place(self, section: Section) -> str:
        if isinstance(section, Decoder | Doubt):
            return f"map {self._name}, {type(section).__name__.lower()} {section.name}"
        return f"map {self._name}"

    def _patterns(self, *keys: str) -> list[tuple[Section, str, str]]:
        return [
            (section, key, pattern + below)
            for key in keys
            for section in self._sections
            for pattern in getattr(section, key)
            for below in (("", ".*", '["*') if key == "triage" else ("",))
        ]

    def _label_all(self, paths: tuple[str, ...]) -> list[tuple[Any, ...]]:
        """Every origin, then every volatility."""
        return list(zip(*map(self.label, paths), strict=True))

    def _label(self, path: str) -> tuple[Origin, bool]:
        field = Evidence(path, "").field
        if self._untrusted.fullmatch(field):
            return Origin.UNTRUSTED, False
        origin = Origin.SYSTEM if self._system.fullmatch(field) else Origin.UNTRUSTED
        return origin, self._volatile.fullmatch(field) is not None


class _PartyFinder:
    """Finds a record's actors, or its targets."""

    def __init__(self, profile: Profile, groups: list[Parties], aliases: list[str]) -> None:
        self._profile = profile
        self._groups = [(group, Matcher(group.when), Matcher(group.unless)) for group in groups]
        self._aliases = aliases

    def __call__(self, fields: Fields) -> tuple[Party, ...]:
        return (self._groups and self._several(fields)) or self._named(fields, self._aliases)

    def _several(self, fields: Fields) -> tuple[Party, ...]:
        parties = []
        seen: set[tuple[str, Origin]] = set()
        for group, applies, excepted in self._groups:
            for place, item in (items_of(fields, group.each) if group.each else {"": fields}).items():
                if not applies(item) or excepted(item):
                    continue
                for named in self._named(fields, [beneath(place, name) for name in group.names]):
                    party = Party(named.names) if group.claimed else named
                    names = {(name.casefold(), party.origin) for name in party.names}
                    if not names <= seen:
                        seen |= names
                        parties.append(party)
        return tuple(parties)

    def _named(self, fields: Fields, paths: list[str]) -> tuple[Party, ...]:
        label, named = self._profile.label, []
        for path in paths:
            if (name := fields.get(path, "")) not in _NOBODY:
                named.append(Evidence(path, name, label(path)[0]))
        return Party.named_by(named) if named else ()


class Profiles:
    """For one of a map's decoders, or for none: a profile for each set of doubts that a record may raise."""

    def __init__(self, trust_map: TrustMap, decoder: Decoder | None, maps: Mapping[str, TrustMap]) -> None:
        self.applies = Matcher(decoder.when if decoder else {})
        sections, doubts = [decoder] if decoder else [], trust_map.doubts
        if decoder and decoder.embeds:
            if (inner := maps.get(decoder.embeds)) is None:
                raise ConfigurationError(
                    f"decoder {decoder.name} embeds {decoder.embeds}, which is not a known map"
                )
            sections = [_embedded_map(inner, decoder), decoder]
            doubts = [*doubts, *(_embedded_doubt(each, decoder.under) for each in inner.doubts)]
        self._tests = [(Matcher(each.when), Matcher(each.unless), each.unless_equal) for each in doubts]
        self._doubting = cache(lambda raised: Profile(trust_map, *sections, *(doubts[at] for at in raised)))
        self.undoubted = self._doubting(())

    def choose(self, fields: Fields) -> Profile:
        raised = [
            at
            for at, (applies, excepted, pairs) in enumerate(self._tests)
            if applies(fields)
            and not excepted(fields)
            and not any(fields.get(one) and fields[one] == fields.get(other) for one, other in pairs)
        ]
        return self._doubting(tuple(raised)) if raised else self.undoubted


def _embedded_map(inner: TrustMap, decoder: Decoder) -> Decoder:
    """The same fields, for a record that another carries under a field."""

    def moved(paths: list[str]) -> list[str]:
        return [f"{decoder.under}.{path}" for path in paths]

    section = Decoder(name=decoder.name, rule=[moved(listed(part)) for part in inner.rule])
    return replace(section, **{key: moved(getattr(inner, key)) for key in FIELD_LISTS})


def _embedded_doubt(doubt: Doubt, under: str) -> Doubt:
    def moved(when: When) -> When:
        return [{beneath(under, path): values for path, values in each.items()} for each in listed(when)]

    return replace(
        doubt,
        when=moved(doubt.when),
        unless=moved(doubt.unless),
        unless_equal=[(beneath(under, one), beneath(under, other)) for one, other in doubt.unless_equal],
        untrusted=[beneath(under, path) for path in doubt.untrusted],
    )
