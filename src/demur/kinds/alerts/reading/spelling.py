"""Brings a record's paths to the spelling of its map, reporting any two that become one."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from demur.files.reading.documents import LOCAL_TIME
from demur.files.reading.fields import ANY_POSITION, Fields, beneath, check_size, flatten
from demur.files.reading.json_stream import json_value
from demur.kinds.alerts.reading.trust_map import TrustMap, listed

_DOTTED_KEY = re.compile(r'\["([^."\\\[\]]+(?:\.[^."\\\[\]]+)+)"\]')
_INITIAL = re.compile(r"(?:^|(?<=\.))[A-Z]")
_STEP = re.compile(r"\.|(?=\[\d)")
_INNER_SEPARATOR = re.compile(r"(?<=[^\W_])[ _-](?=[^\W_])")
_NAME = r"[A-Za-z][\w-]{0,63}"
_BEFORE_NAME = re.compile(rf"(?: \u00a6 |\r?\n)(?={_NAME}:(?:\s|$))")
_PAIR = re.compile(rf"({_NAME}):(?:\s(.*))?", re.DOTALL)
_QUOTED = re.compile(r"'([^']*)'")
_COUNTER = re.compile(r"[0-9A-Fa-fxTZ{}:. +-]{0,40}|n/a", re.IGNORECASE)
"""What could be a number, a time or a GUID."""


def loose(name: str) -> str:
    """The same for `Alert Name`, `alert_name` and `AlertName`, but not for `_time` and `time`."""
    return _INNER_SEPARATOR.sub("", name.lower())


class Speller:
    def __init__(
        self, trust_map: TrustMap, is_system: Callable[[str], bool], is_volatile: Callable[[str], bool]
    ) -> None:
        self._map = trust_map
        self._is_system = is_system
        self._is_volatile = is_volatile
        self._exact: dict[tuple[str, str], str] = {}
        self._loose: dict[tuple[str, str], str] = {}
        for path in _named_in(trust_map):
            parent = ""
            for step in _STEP.split(path.replace(ANY_POSITION, "")):
                if not step.startswith("["):
                    self._exact.setdefault((parent, step.lower()), step)
                    self._loose.setdefault((parent, loose(step)), step)
                    parent = beneath(parent, step)
        self.heading = lru_cache(maxsize=1024)(self._heading)

    def __call__(self, fields: Fields, *, is_row: bool) -> tuple[Fields, list[str]]:
        repeated: list[str] = []
        if is_row:
            if self._map.keys == "dotted":  # Kibana's tables show a missing value as a dash.
                fields = {heading: cell for heading, cell in fields.items() if cell != "-"}
            fields = self._renamed(fields, self.heading, repeated)
        elif self._map.keys == "capitalised":
            fields = self._renamed(fields, _uncapitalised, repeated)
        elif self._map.keys == "dotted":
            fields = self._renamed(fields, _undotted, repeated)
            fields = self._renamed(fields, _unlisted(fields), repeated)
        if self._map.json:
            fields = self._expanded(fields, repeated)
        for path in self._map.pairs:
            if path in fields:
                fields = self._split(fields, path)
        return fields, repeated

    def _heading(self, heading: str) -> str:
        path = parent = ""
        for step in _STEP.split(heading):
            known = self._exact.get((parent, step)) or self._loose.get((parent, loose(step)))
            spelt = known or (step if step.endswith(LOCAL_TIME) else step.replace(" ", ""))
            path = beneath(path, spelt)
            if not step.startswith("["):
                parent = beneath(parent, spelt)
        return path or heading

    def _renamed(self, fields: Fields, spell: Callable[[str], str], repeated: list[str]) -> Fields:
        renamed: Fields = {}
        for path, value in fields.items():
            if renamed.setdefault(spelt := spell(path), value) != value:
                if self._is_system(spelt):
                    repeated.append(spelt)
                # Both values stay in the evidence. No record's own path can start like this one.
                renamed[f'["{len(renamed)}"] {spelt}'] = value
        return renamed

    def _expanded(self, fields: Fields, repeated: list[str]) -> Fields:
        expanded: Fields = {}
        for path, text in fields.items():
            inner = {path: text}
            if path in self._map.json and (value := json_value(text)) is not None:
                inner, twice = flatten(value, path)
                repeated += twice
            repeated += [name for name in inner if name in expanded]
            expanded.update((name, value) for name, value in inner.items() if value)
        check_size(expanded)
        return expanded

    def _split(self, fields: Fields, under: str) -> Fields:
        """A value can imitate the next name, so the text stays whole if a split could trust or hide words."""
        inner = {beneath(under, name): value for name, value in _pairs_in(fields[under]).items()}
        for path, value in inner.items():
            hidden = self._is_volatile(path) and not _COUNTER.fullmatch(value)
            if path in fields or self._is_system(path) or hidden:
                return fields
        if not inner:
            return fields
        split = {path: text for path, text in fields.items() if path != under} | inner
        check_size(split)
        return split


def _uncapitalised(path: str) -> str:
    return _INITIAL.sub(lambda initial: initial[0].lower(), path)


def _undotted(path: str) -> str:
    """Only a top-level key is a path. A dotted key further down is data, and stays one quoted step."""
    key = _DOTTED_KEY.match(path)
    return key[1] + path[key.end() :] if key else path


def _unlisted(fields: Fields) -> Callable[[str], str]:
    """Elasticsearch makes no difference between a value and a list of one."""
    return lambda path: path[:-3] if path.endswith("[0]") and f"{path[:-3]}[1]" not in fields else path


def _named_in(trust_map: TrustMap) -> Iterator[str]:
    yield from (*trust_map.title, *trust_map.json, *trust_map.pairs, *trust_map.claimed_time, *trust_map.time)
    yield from trust_map.span
    for section in (trust_map, *trust_map.decoders, *trust_map.doubts):
        yield from (path for conditions in listed(section.when) for path in conditions)
        yield from (*section.system, *section.volatile, *section.bookkeeping, *section.triage)
        yield from (*section.untrusted, *section.actor, *section.target)
        for group in (*section.actors, *section.targets):
            tested = (path for conditions in listed(group.when) for path in conditions)
            yield from (beneath(group.each, name) for name in (*group.names, *tested))
    yield from (path for doubt in trust_map.doubts for pair in doubt.unless_equal for path in pair)


def _pairs_in(text: str) -> dict[str, str]:
    """The values by name. Empty if the text is no such run, or repeats a name."""
    pairs: dict[str, str] = {}
    for piece in _BEFORE_NAME.split(text.removeprefix("---\n")):
        pair = _PAIR.fullmatch(piece)
        if not pair or pair[1] in pairs:
            return {}
        value = (pair[2] or "").strip()
        pairs[pair[1]] = quoted[1] if (quoted := _QUOTED.fullmatch(value)) else value
    return pairs
