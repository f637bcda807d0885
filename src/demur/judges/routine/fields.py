"""What one field of one rule has held, and the forms that its values take.

A value is judged whole, so routine words in a new order are not routine. Only its open slots may differ.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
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


class Field:
    def __init__(self, values: Mapping[str, Sightings], *, party: bool) -> None:
        """A `party` is a host or an account, which takes as many values to vary freely as any other name."""
        self._party = party
        self._slots: dict[str, dict[int, Slot]] = {}
        """By frame, then place."""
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
        for frame, slots in self._slots.items():
            kinds = frame.split("\0")
            yield from ((Kind(kinds[place].split("|")[1]), slot) for place, slot in slots.items())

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
        for place, slot in self._slots.get(_frame(pieces), {}).items():
            if slot.admits(pieces[place]):
                kind = kind_of(pieces[place])
                loose[place] = f"{{any {_type(pieces[place])}}}"
                if kind in _ALWAYS_VARY:
                    close[place] = loose[place]
        return loose, close

    def _open_typed_slots(self, values: Mapping[str, Sightings]) -> None:
        found = defaultdict[tuple[str, int], _Values](dict)
        for value, seen in values.items():
            pieces = TOKEN.split(value)
            frame = _frame(pieces)
            for place in range(1, len(pieces), 2):
                kind = kind_of(token := pieces[place])
                if kind is not Kind.WORD and not (self._party and kind not in (Kind.INSIDE, Kind.OUTSIDE)):
                    own = found[frame, place]
                    own[token] = seen.plus(own.get(token))
        for (frame, place), tokens in found.items():
            if slot := open_slot(kind_of(next(iter(tokens))), tokens):
                self._slots.setdefault(frame, {})[place] = slot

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


def _frame(pieces: _Pieces) -> str:
    """The value's words and separators, with only the type of every other token."""
    framed = [piece.replace("\0", "{0}") for piece in pieces]
    for place in range(1, len(pieces), 2):
        if (kind := kind_of(pieces[place])) is not Kind.WORD:
            framed[place] = f"|{kind}|{_type(pieces[place])}"
    return "\0".join(framed)


def _type(token: str) -> str:
    if (kind := kind_of(token)) is not Kind.CODE:
        return kind
    ending = extension(token)
    return f"{kind} of {len(token)}" + (f" .{ending}" if ending[:1].isalpha() and len(ending) < 8 else "")


def _separators(pieces: _Pieces) -> str:
    return "a".join(pieces[::2])


def _without_name(loose: _Pieces, place: int) -> str:
    return "".join([*loose[:place], _ANY_NAME, *loose[place + 1 :]])
