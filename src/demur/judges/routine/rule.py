"""The routines of one rule, and what they leave unaccounted for in an alert."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from heapq import nlargest
from itertools import islice, starmap
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from demur.core.memo import Memo
from demur.core.opinion import Routine
from demur.judges.routine.fields import FieldSlots, Form
from demur.judges.routine.history import MOST_JUDGES_NAMED, PastPattern, RuleHistory
from demur.judges.routine.parts import ACTOR, TARGET, Part
from demur.judges.routine.slots import TOKEN, Sightings, Slot, TokenKind, kind_of

_ATTESTED = 3
"""Seen this often, a value's usual fields are expected again, and its few hashes or addresses are a closed list."""
_LONGEST_LIST = 8
_FREQUENT_TIMES, _FREQUENT_HOURS = 50, 24
_NEAREST_AMONG = 200
_SHOWN = 3
_LONGEST_QUOTE = 200
# Added text can turn these into part of a time or a counter, which is then masked.
_MASKABLE = re.compile(r"(?i)[a-z]{3}|[ap]m|[a-f]+")
_MASK = re.compile(r"\{(?<!\{\{)[^{}]*\}")

Shape = frozenset[Part]
"""An alert's parts with their open slots blanked. The alerts of one routine share it."""
_Fillings = dict[tuple[str, ...], Sightings]


class Novelty(NamedTuple):
    what: str
    field: str = ""
    firm: bool = False
    """No added text could account for it."""


@dataclass(slots=True)
class _LearnedRoutine:
    parts: frozenset[Part]
    """Those of its first alert."""
    example: str
    seen: int = 0
    hours: int = 0
    judged_by: dict[str, None] = field(default_factory=dict)


class Rule:
    def __init__(self, history: RuleHistory) -> None:
        self.history = history
        benign = [(parts, each) for parts, each in history if not each.malicious]
        self.benign = sum(each.seen.times for _, each in benign)
        values = defaultdict[tuple[str, bool], dict[str, Sightings]](dict)
        for parts, each in benign:
            for name, value, trusted in parts:
                own = values[name, trusted]
                own[value] = each.seen.plus(own.get(value))
        self._fields = {key: FieldSlots(own, party=key[0] in (ACTOR, TARGET)) for key, own in values.items()}
        self._known_fields = {name for name, _ in values}
        self._forms = {
            part: self._form(part)
            for part in history.parts
            if part.value in values.get((part.field, part.trusted), ())
        }

        self._new_forms = Memo(self._form, lambda part: len(part.value) + 200, budget=200_000)
        self._fixed = frozenset(part for part, form in self._forms.items() if form.loose == part.value)
        """Known parts with no open slot. They are most of any alert, and are set aside all at once."""
        self._nearest = lru_cache(maxsize=64)(self._nearest_routine)
        self._instead = lru_cache(maxsize=64)(self._routine_instead)
        self._named: dict[Shape, Routine] = {}
        self.routines: dict[Shape, _LearnedRoutine] = {}
        self._attacks = {self.shape(parts): each for parts, each in history if each.malicious}
        usual = {token for form in self._forms.values() for token in _filling(form)}
        self._hostile_tokens = {
            token: each
            for parts, each in history
            if each.malicious
            for part in parts
            for token in _filling(self._form_of(part))
            if token not in usual
        }
        self._seen = Counter[Part]()
        self._companions: dict[Part, frozenset[Part]] = {}
        """What every alert with this part also had."""
        self._lists: dict[Part, dict[Part, _Fillings]] = {}
        """What stood in the open slots of the parts beside it, where that is a closed list."""
        self._learn(benign)
        self._usual_fields = frozenset.intersection(*map(_field_names, self.routines or [()]))

    def shape(self, parts: frozenset[Part]) -> Shape:
        varying = [_as(part, self._form_of(part).loose) for part in parts - self._fixed]
        return (parts & self._fixed).union(varying)

    def attack(self, shape: Shape, parts: Iterable[Part] = ()) -> PastPattern | None:
        """One of the same routine, or one that had the same name, address or hash in an open slot."""
        if not self._attacks:
            return None
        tokens = (token for part in parts for token in _filling(self._form_of(part)))
        shared = sorted(self._hostile_tokens.keys() & tokens) if self._hostile_tokens else []
        return self._attacks.get(shape) or (self._hostile_tokens[shared[0]] if shared else None)

    def is_frequent(self, shape: Shape) -> bool:
        """An alert with no text looks the same when an attacker raises it, so only its frequency can vouch."""
        known = self.routines.get(shape)
        return known is not None and (known.seen >= _FREQUENT_TIMES or known.hours >= _FREQUENT_HOURS)

    def novelties(self, parts: frozenset[Part], shape: Shape) -> list[Novelty]:
        forms = {part: self._form_of(part) for part in parts - self._fixed}
        is_routine = shape in self.routines
        if not is_routine and (
            new := [part for part, form in forms.items() if _as(part, form.loose) not in self._seen]
        ):
            new.sort(key=_plainest_first)
            distinct = {part.value: part for part in reversed(new)}.values()
            return [
                Novelty(_quoted(part) + _by(part, parts), part.field, self._is_firm(part))
                for part in reversed(list(distinct))
            ]
        missing = () if is_routine else self._usual_fields - _field_names(parts)
        if 2 * len(missing) > len(self._usual_fields):
            return [Novelty(f"an alert without {', '.join(sorted(missing)[:_SHOWN])}")]
        names = {form.name for part, form in forms.items() if form.name and part not in self._forms}
        if len(names) > 1:
            return [Novelty(f"several new names at once ({', '.join(sorted(names)[:_SHOWN])})")]
        return list(islice(self._new_pairs(parts, shape, forms), 1))

    def routine(self, shape: Shape, *, showing: tuple[str, ...] = ()) -> Routine | None:
        """The alert's own routine, or else the one that shares most with it."""
        if shape not in self.routines and self.routines:
            shape = self._nearest(frozenset(filter(self._seen.__contains__, shape)))
        if (known := self.routines.get(shape)) is None:
            return None
        if shape not in self._named:
            content = self.history.format, self.history.rule, sorted(shape)
            digest = hashlib.sha256(msgspec.json.encode(content))
            self._named[shape] = Routine(
                name=f"{self.history.rule or self.history.format}:{digest.hexdigest()[:10]}",
                seen=known.seen,
                judged_by=tuple(known.judged_by)[:MOST_JUDGES_NAMED],
                example=known.example,
            )
        # Only a field that the routine has can differ, so no outsider's text goes into the cache.
        showing = tuple([name for name in showing if name in self._known_fields])
        return self._instead(shape, showing) if showing else self._named[shape]

    def _nearest_routine(self, known: Shape) -> Shape:
        return max(self._commonest, key=lambda other: len(known & other))

    def _routine_instead(self, shape: Shape, showing: tuple[str, ...]) -> Routine:
        known = self.routines[shape]
        differing = sorted((part for part in known.parts if part.field in showing), key=_plainest_first)
        instead = tuple((part.field.strip("()"), _clip(part.value)) for part in differing[:_SHOWN])
        return replace(self._named[shape], instead=instead)

    def _learn(self, benign: list[tuple[frozenset[Part], PastPattern]]) -> None:
        fillings = defaultdict[Shape, dict[Part, _Fillings]](dict)
        for parts, each in benign:
            shape = self.shape(parts)
            known = self.routines.setdefault(shape, _LearnedRoutine(parts, each.example))
            known.seen += each.seen.times
            known.hours = max(known.hours, each.hours)
            known.judged_by.update(dict.fromkeys(each.judged_by))
            for part in parts:
                if (form := self._forms[part]).ids:
                    _extend(fillings[shape], _as(part, form.loose), {form.ids: each.seen})
        lists = defaultdict[Part, dict[Part, _Fillings]](dict)
        for shape, known in self.routines.items():
            for part in shape:
                self._seen[part] += known.seen
                earlier = self._companions.setdefault(part, shape)
                if not earlier <= shape:
                    self._companions[part] = earlier & shape
                for other, ids in fillings.get(shape, {}).items():
                    _extend(lists[part], other, ids)
        for part, beside in lists.items():
            if closed := {other: usual for other, usual in beside.items() if _is_closed_list(usual)}:
                self._lists[part] = closed

    def _new_pairs(
        self, parts: frozenset[Part], present: Shape, forms: dict[Part, Form]
    ) -> Iterator[Novelty]:
        """Known values may meet for the first time, unless one of them has only ever had another partner."""
        filled = sorted([part for part, form in forms.items() if form.ids])
        if present in self.routines and (not filled or self._lists.keys().isdisjoint(present)):
            return
        loose = {part: _as(part, forms[part].loose) if part in forms else part for part in parts}
        doubtful = [
            part
            for part, own in loose.items()
            if (filled and own in self._lists) or not self._companions[own] <= present
        ]
        by_field: dict[tuple[str, bool], Part] = {}
        for part in sorted(doubtful, key=_plainest_first):
            seen, lists = self._seen[loose[part]], self._lists.get(loose[part], {})
            for partner in sorted(self._companions[loose[part]] - present):
                by_field = by_field or {(each.field, each.trusted): each for each in sorted(parts)}
                if other := by_field.get((partner.field, partner.trusted)):
                    yield Novelty(f"{_quoted(part)} with {_quoted(other)}", other.field)
                elif seen >= _ATTESTED and not partner.trusted and _has_sibling(partner, present):
                    yield Novelty(f"{_quoted(part)} without {partner.field}", partner.field)
            for other in filled:
                if (usual := lists.get(loose[other])) and forms[other].ids not in usual:
                    yield Novelty(f"{_quoted(part)} with {_quoted(other)}", other.field)

    def _is_firm(self, part: Part) -> bool:
        """A fragment of routine text is held too, but added text could complete it."""
        if part.trusted or (part.field, False) not in self._fields:
            return True
        tokens = TOKEN.findall(_MASK.sub(" ", part.value))
        return any(token not in self._vocabulary and not self._could_vary(token) for token in tokens)

    def _could_vary(self, token: str) -> bool:
        kind = kind_of(token)
        if kind in (TokenKind.INSIDE, TokenKind.OUTSIDE):
            return any(own is kind and slot.admits(token) for own, slot in self._slots)
        if kind is not TokenKind.WORD or _MASKABLE.fullmatch(token):
            return True
        return any(
            own in (TokenKind.WORD, TokenKind.CODE) and slot.admits(token) for own, slot in self._slots
        )

    @cached_property
    def _slots(self) -> list[tuple[TokenKind, Slot]]:
        return [each for own in self._fields.values() for each in own.slots]

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        return frozenset(token for part in self._forms for token in TOKEN.findall(part.value))

    @cached_property
    def _commonest(self) -> list[Shape]:
        return nlargest(_NEAREST_AMONG, self.routines, key=lambda shape: self.routines[shape].seen)

    def _form_of(self, part: Part) -> Form:
        return self._forms.get(part) or self._new_forms[part]

    def _form(self, part: Part) -> Form:
        known = self._fields.get((part.field, part.trusted))
        return known.form(part.value) if known else Form(part.value)


def _plainest_first(part: Part) -> tuple[bool, int, Part]:
    """A party repeats a field, and a message several, so the short plain fields say most."""
    return part.field[:1] == "(", len(part.value), part


def _filling(form: Form) -> tuple[str, ...]:
    return (*form.ids, form.name) if form.name else form.ids


def _extend(lists: dict[Part, _Fillings], part: Part, more: _Fillings) -> None:
    if len(own := lists.setdefault(part, {})) <= _LONGEST_LIST:
        own.update({ids: seen.plus(own.get(ids)) for ids, seen in more.items()})


def _is_closed_list(usual: _Fillings) -> bool:
    """Most must have come back. One visit to an address makes many alerts, so those must span an hour."""

    def returned(ids: tuple[str, ...], seen: Sightings) -> bool:
        one_visit = kind_of(ids[0]) in (TokenKind.INSIDE, TokenKind.OUTSIDE) and seen.last - seen.first < 3600
        return seen.times >= _ATTESTED and not (seen.first and one_visit)

    return len(usual) <= _LONGEST_LIST and 3 * sum(starmap(returned, usual.items())) > 2 * len(usual)


def _has_sibling(missing: Part, present: Shape) -> bool:
    """A whole group of fields may be an export's own addition. One gone from its group was not in the event."""
    group = missing.field.rpartition(".")[0]
    return bool(group) and any(part.field.rpartition(".")[0] == group for part in present)


def _as(part: Part, value: str) -> Part:
    return part if value == part.value else Part(part.field, value, part.trusted)


def _field_names(parts: Iterable[Part]) -> frozenset[str]:
    return frozenset([part.field for part in parts if part.field[:1] != "("])


def _quoted(part: Part) -> str:
    return f"{part.field.strip('()')} `{_clip(part.value)}`"


def _by(new: Part, parts: frozenset[Part]) -> str:
    actors = sorted(part.value for part in parts if part.field == ACTOR)
    return f" by {_clip(actors[-1])}" if actors and new.value not in actors else ""


def _clip(value: str) -> str:
    text = value.replace("{{", "{")
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
