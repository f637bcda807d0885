"""What one field of one rule has held, and the forms that its values take.

A value is judged whole, so routine words in a new order are not routine. Only its open slots may differ.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import NamedTuple

from demur.judges.routine.slots import (
    NAMES_NEEDED,
    TOKEN,
    Kind,
    Sightings,
    Slot,
    extension,
    kind_of,
    open_slot,
)

_Pieces = list[str]
"""Separators and tokens in turn: the tokens are at the odd places."""
_Values = dict[str, Sightings]
_NAMES = (Kind.WORD, Kind.CODE)
_ALWAYS_VARY = (Kind.TIME, Kind.INTEGER, Kind.DECIMAL)
_ANY_NAME = "{any name}"


class Form(NamedTuple):
    loose: str
    """The value with its open slots blanked. No value can spell a blank, since its own braces are doubled."""
    close: str
    """With only times, numbers and names blanked."""
    name: str = ""
    """What stood in its open slot for names, if it has one."""


class _Place(NamedTuple):
    lead: bytes
    """A digest of the words and separators before the token, with only the kind of every other token."""
    kind: Kind
    length: int = 0
    ending: str = ""


class Field:
    def __init__(self, values: Mapping[str, Sightings], *, party: bool) -> None:
        """A `party` is a host or an account, which takes as many values to vary freely as any other name."""
        self._party = party
        self._slots: dict[_Place, Slot] = {}
        self._name_slots: dict[str, Slot] = {}
        """By the rest of the value."""
        self._name_places: dict[str, set[int]] = {}
        """By the value's separators, where to look for those."""
        self._open_typed_slots(values)
        if len(values) >= NAMES_NEEDED:
            self._open_name_slots(values)

    @property
    def slots(self) -> Iterator[tuple[Kind, Slot]]:
        yield from ((Kind.WORD, slot) for slot in self._name_slots.values())
        yield from ((place.kind, slot) for place, slot in self._slots.items())

    def form(self, value: str) -> Form:
        if not (self._slots or self._name_slots):
            return Form(value, value)
        pieces = TOKEN.split(value)
        loose, close = self._blanked(pieces)
        for place in sorted(self._name_places.get(_separators(pieces), ())):
            rest, name = _without_name(loose, place), pieces[place]
            if (slot := self._name_slots.get(rest)) and kind_of(name) in _NAMES and slot.admits(name):
                return Form(rest, _without_name(close, place), name)
        return Form("".join(loose), "".join(close))

    def _blanked(self, pieces: _Pieces) -> tuple[_Pieces, _Pieces]:
        loose, close = pieces.copy(), pieces.copy()
        for index, place in _places(pieces):
            if (slot := self._slots.get(place)) and slot.admits(pieces[index]):
                loose[index] = f"{{any {place.kind}{place.ending}}}"
                if place.kind in _ALWAYS_VARY:
                    close[index] = loose[index]
        return loose, close

    def _open_typed_slots(self, values: Mapping[str, Sightings]) -> None:
        found = defaultdict[_Place, _Values](dict)
        for value, seen in values.items():
            pieces = TOKEN.split(value)
            for index, place in _places(pieces):
                if not self._party or place.kind in (Kind.INSIDE, Kind.OUTSIDE):
                    own = found[place]
                    own[pieces[index]] = seen.plus(own.get(pieces[index]))
        self._slots = {
            place: slot for place, tokens in found.items() if (slot := open_slot(place.kind, tokens))
        }

    def _open_name_slots(self, values: Mapping[str, Sightings]) -> None:
        """One name in a value may vary, if all the rest of the value stays the same."""
        alike = defaultdict(list)
        for value in values:
            alike[_separators(TOKEN.split(value))].append(value)
        for separators, members in alike.items():
            if len(members) < NAMES_NEEDED:
                continue
            # Hashes find the candidates first, since writing out every value's rest would take its square.
            crowds = Counter(rest for value in members for rest, _ in self._rests(TOKEN.split(value)))
            found = defaultdict[tuple[str, int], _Values](dict)
            for value in members:
                pieces = TOKEN.split(value)
                for rest, place in self._rests(pieces):
                    if crowds[rest] >= NAMES_NEEDED:
                        own = found[_without_name(self._blanked(pieces)[0], place), place]
                        own[pieces[place]] = values[value].plus(own.get(pieces[place]))
            for (text, place), names in found.items():
                if slot := open_slot(Kind.WORD, names):
                    self._name_slots[text] = slot
                    self._name_places.setdefault(separators, set()).add(place)

    def _rests(self, pieces: _Pieces) -> Iterator[tuple[int, int]]:
        """For each name, a hash of the value without it, and its place."""
        loose, _ = self._blanked(pieces)
        hashes = {place: hash((place, loose[place])) for place in range(1, len(pieces), 2)}
        whole = sum(hashes.values())
        return (
            (whole - own + place, place) for place, own in hashes.items() if kind_of(pieces[place]) in _NAMES
        )


def _places(pieces: _Pieces) -> Iterator[tuple[int, _Place]]:
    """Each token that is no plain word. Values that begin alike share places, so rare ones borrow from the rest."""
    lead = blake2b(digest_size=12)
    for index in range(1, len(pieces), 2):
        kind = kind_of(token := pieces[index])
        lead.update(
            f"{pieces[index - 1]}{token if kind is Kind.WORD else '{' + kind}".encode(errors="replace")
        )
        if kind is Kind.CODE:
            ending = extension(token)
            yield (
                index,
                _Place(lead.digest(), kind, len(token), f" .{ending}" if ending[:1].isalpha() else ""),
            )
        elif kind is not Kind.WORD:
            yield index, _Place(lead.digest(), kind)


def _separators(pieces: _Pieces) -> str:
    return "a".join(pieces[::2])


def _without_name(loose: _Pieces, place: int) -> str:
    return "".join([*loose[:place], _ANY_NAME, *loose[place + 1 :]])
