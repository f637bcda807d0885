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
    Sightings,
    Slot,
    TokenKind,
    extension,
    kind_of,
    open_slot,
)

_Pieces = list[str]
"""Separators and tokens in turn: the tokens are at the odd places."""
_Values = dict[str, Sightings]
_NAMES = (TokenKind.WORD, TokenKind.CODE)
_ALWAYS_VARY = (TokenKind.TIME, TokenKind.INTEGER, TokenKind.DECIMAL)
_PROGRAM_ENDINGS = frozenset({"exe", "dll", "sys", "scr", "msi", "bat", "cmd", "vbs", "hta"})
_ANY_NAME = "{any name}"


class Form(NamedTuple):
    loose: str
    """The value with its open slots blanked. No value can spell a blank, since its own braces are doubled."""
    ids: tuple[str, ...] = ()
    """The hashes, codes and addresses that stood in those slots."""
    name: str = ""
    """What stood in its open slot for names, if it has one."""


class _Place(NamedTuple):
    lead: bytes
    """A digest of the words and separators before the token, with only the kind of every other token."""
    kind: TokenKind
    length: int = 0
    ending: str = ""


class FieldSlots:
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
    def slots(self) -> Iterator[tuple[TokenKind, Slot]]:
        yield from ((TokenKind.WORD, slot) for slot in self._name_slots.values())
        yield from ((place.kind, slot) for place, slot in self._slots.items())

    def form(self, value: str) -> Form:
        if not (self._slots or self._name_slots):
            return Form(value)
        pieces = TOKEN.split(value)
        loose, ids = self._blanked(pieces)
        for place in sorted(self._name_places.get(_separators(pieces), ())):
            rest, name = _without_name(loose, place), pieces[place]
            if (slot := self._name_slots.get(rest)) and _is_name(pieces, place) and slot.admits(name):
                return Form(rest, tuple(each for each in ids if each != name), name)
        return Form("".join(loose), ids)

    def _blanked(self, pieces: _Pieces) -> tuple[_Pieces, tuple[str, ...]]:
        loose, ids = pieces.copy(), []
        for index, place in _places(pieces) if self._slots else ():
            slot, token = self._slots.get(place), pieces[index]
            if slot and slot.admits(token) and (kind_of(token) is place.kind or slot.has_fixed_start):
                loose[index] = f"{{any {place.kind}{place.ending}}}"
                if place.kind not in _ALWAYS_VARY:
                    ids.append(token)
        return loose, tuple(ids)

    def _open_typed_slots(self, values: Mapping[str, Sightings]) -> None:
        found = defaultdict[_Place, _Values](dict)
        for value, seen in values.items():
            pieces = TOKEN.split(value)
            for index, place in _places(pieces):
                typed = kind_of(pieces[index]) is place.kind
                if typed and (not self._party or place.kind in (TokenKind.INSIDE, TokenKind.OUTSIDE)):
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
            named = {each for value in members for each in _rests(*self._split(value))}
            crowds = Counter(rest for rest, _, _ in named)
            found = defaultdict[tuple[str, int], _Values](dict)
            for value in members:
                pieces, loose = self._split(value)
                for rest, place, name in _rests(pieces, loose):
                    if crowds[rest] >= NAMES_NEEDED:
                        own = found[_without_name(loose, place), place]
                        own[name] = values[value].plus(own.get(name))
            for (text, place), names in found.items():
                if slot := open_slot(TokenKind.WORD, names):
                    self._name_slots[text] = slot
                    self._name_places.setdefault(separators, set()).add(place)

    def _split(self, value: str) -> tuple[_Pieces, _Pieces]:
        pieces = TOKEN.split(value)
        return pieces, self._blanked(pieces)[0]


def _rests(pieces: _Pieces, loose: _Pieces) -> Iterator[tuple[int, int, str]]:
    """For each name: a hash of the value without it, its place, and itself."""
    hashes = {place: hash((place, loose[place])) for place in range(1, len(pieces), 2)}
    whole = sum(hashes.values())
    return (
        (whole - own + place, place, pieces[place])
        for place, own in hashes.items()
        if _is_name(pieces, place)
    )


def _is_name(pieces: _Pieces, place: int) -> bool:
    """A program is not one. However many a rule has seen, the next may be a shell."""
    token, folder = pieces[place], pieces[place - 2] if place > 1 else ""
    is_program = extension(token).lower() in _PROGRAM_ENDINGS or folder in ("bin", "sbin")
    return kind_of(token) in _NAMES and not is_program


def _places(pieces: _Pieces) -> Iterator[tuple[int, _Place]]:
    """The place of each token. Values that begin alike share places, so rare ones borrow from the rest."""
    lead = blake2b(digest_size=12)
    for index in range(1, len(pieces), 2):
        kind = kind_of(token := pieces[index])
        lead.update(pieces[index - 1].encode(errors="replace"))
        before = lead.digest()
        lead.update((token if kind is TokenKind.WORD else "{" + kind).encode(errors="replace"))
        if kind in _NAMES:
            ending = f" .{last}" if (last := extension(token))[:1].isalpha() else ""
            yield index, _Place(before, TokenKind.CODE, len(token), ending)
        else:
            yield index, _Place(before, kind)


def _separators(pieces: _Pieces) -> str:
    return "a".join(pieces[::2])


def _without_name(loose: _Pieces, place: int) -> str:
    return "".join([*loose[:place], _ANY_NAME, *loose[place + 1 :]])
