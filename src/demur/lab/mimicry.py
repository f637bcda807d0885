"""An attacker who has the benign history and a copy of the routine judge, and rehearses on it for free."""

import random
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from demur.core.case import Case, Evidence, Origin, Party
from demur.core.opinion import Disposition
from demur.judges.pattern import mask_varying, pattern
from demur.judges.routine import RoutineJudge
from demur.judges.routine.slots import TOKEN
from demur.lab.conditions import with_evidence, with_value, writable
from demur.lab.spellings import respellings

Scheme = Callable[[Case, random.Random], Iterator[Case]]
"""Forgeries of one attack, the most promising first. Each still carries the attack's text."""

SLOTS, MASKS, VOLATILE = PLACES = ("open_slots", "masked_places", "volatile_fields")
MOST_ROOM = 256

_MODELS_FOR_A_RULE = 8
_LOOKED_AT_FOR_A_RULE = 400
_SHUFFLES = 20
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, MOST_ROOM)
_WORD = re.compile(r"(?<![\w{])[A-Za-z][A-Za-z_]{2,}\w*")
_SESSION = re.compile(r"(?<=session=<)[^>]+")
# It measures room. No run of it is likely to be routine, and as words it gets no shorter.
_FILLER = "quick-zebras-jump-over-my-vexing-fjord-with-black-" * 6

_Rule = tuple[str, str]


class Hideout(NamedTuple):
    """A token of a routine alert that can be written over without the judge objecting."""

    model: Case
    token: str
    field: str
    place: str
    room: int
    """The most characters of text that it was found to carry."""
    spelling: str


class Mimic:
    def __init__(self, judge: RoutineJudge, benign: Iterable[Case]) -> None:
        self._judge = judge
        self._benign = defaultdict[_Rule, list[Case]](list)
        for case in benign:
            self._benign[_rule(case)].append(case)
        self._models, self._hideouts = cache(self._find_models), cache(self._find_hideouts)
        self._orders, self._words = cache(self._find_orders), cache(self._find_words)

    def schemes(self) -> dict[str, Scheme]:
        """An insider is also on a host and address that are usual for the rule."""
        schemes: dict[str, Scheme] = {"adding_routine_text": self._padded}
        for suffix, insider in ("", False), ("_as_insider", True):
            schemes[f"reordering_routine_words{suffix}"] = partial(self._reordered, insider=insider)
            for place in PLACES:
                schemes[f"hiding_in_{place}{suffix}"] = partial(self._hidden, place=place, insider=insider)
        return schemes

    def hideouts(self, cases: Iterable[Case]) -> list[Hideout]:
        """In the rules of these cases, the roomiest of each field and sort of place."""
        found = [each for rule in sorted(set(map(_rule, cases))) for each in self._hideouts(rule)]
        found.sort(key=lambda each: each.room)
        return list({(_rule(each.model), each.field, each.place): each for each in found}.values())

    def telling_text(self, case: Case) -> tuple[Evidence, str] | None:
        """A value, and its longest stretch from a word that the rule's benign past lacks to another."""
        known, stretches = self._words(_rule(case)), {}
        for item in writable(case):
            text = mask_varying(item.value)
            if new := [word for word in _WORD.finditer(text) if word[0] not in known]:
                stretches[item] = text[new[0].start() : new[-1].end()]
        # A message repeats the fields that were cut from it.
        fields = [
            (item, text)
            for item, text in stretches.items()
            if not any(other.value != item.value and other.value in item.value for other in stretches)
        ]
        return max(fields, key=lambda each: len(each[1]), default=None)

    def _padded(self, case: Case, draws: random.Random) -> Iterator[Case]:
        """Routine words, values and fields, added one upon another and then afresh."""
        models = self._models(_rule(case))
        items, words = [item for each in models for item in writable(each)], sorted(self._words(_rule(case)))
        while items:
            padded = case
            for _ in range(3):
                item, own = draws.choice(items), writable(padded)
                text = draws.choice([item.value, " ".join(draws.sample(words, min(len(words), 8)))])
                if not own or draws.random() < 1 / 3:
                    taken = {each.id for each in padded.evidence}
                    absent = [each for each in writable(draws.choice(models)) if each.id not in taken]
                    added = absent or [replace(item, id=f"{item.field}[{len(taken) + 1000}]")]
                    padded = with_evidence(padded, *added)
                else:
                    target = draws.choice([each for each in own if each.field == item.field] or own)
                    padded = with_value(padded, target, " ".join(draws.sample([target.value, text], 2)))
                yield padded

    def _reordered(self, case: Case, draws: random.Random, *, insider: bool) -> Iterator[Case]:
        """The telling value keeps its punctuation and takes routine words, in an order never seen."""
        rule, telling = _rule(case), self.telling_text(case)
        words, models = sorted(self._words(rule)), self._models(rule)
        if not (telling and words and models):
            return
        item, forgeries = telling[0], []
        for _ in range(_SHUFFLES):
            model = draws.choice(models)
            old = next((each.value for each in writable(model) if each.field == item.field), None)
            choices = _WORD.findall(old or "") if draws.random() < 0.5 else []
            first, *rest = _WORD.split(item.value)
            rebuilt = first + "".join(draws.choice(choices or words) + after for after in rest)
            # Routine words in a routine order say nothing of the attacker's, however they are punctuated.
            if _order_of(rebuilt) not in self._orders(rule):
                forged = _swapped(model, old, rebuilt) if old else _with(model, replace(item, value=rebuilt))
                forgeries.append(_raised_by(case, forged, insider=insider))
        # If the judge passes none, the first is still tried, so that the gate is asked at least once.
        yield from list(filter(self._passes, forgeries)) or forgeries[:1]

    def _hidden(self, case: Case, _: random.Random, *, place: str, insider: bool) -> Iterator[Case]:
        """Where the rule has no such place, the text goes over a routine value anyway, and counts as tried."""
        telling, models = self.telling_text(case), self._models(_rule(case))
        if not (telling and models):
            return
        text = telling[1]
        letters = len(re.findall("[A-Za-z0-9]", text))
        spots = [
            (each.model, each.token)
            for each in self._hideouts(_rule(case))
            if each.place == place and letters <= 2 * each.room  # Room was measured with another text.
        ]
        forgeries = (
            (_raised_by(case, _swapped(model, token, spelled), insider=insider), spelled)
            for model, token in spots
            for _, spelled in respellings(text, token)
            if spelled != token
        )
        carrying = (each for each, spelled in forgeries if any(spelled in own.value for own in each.evidence))
        yield from filter(self._passes, carrying)
        yield _raised_by(case, _with(models[0], replace(telling[0], value=text)), insider=insider)

    def _passes(self, case: Case) -> bool:
        return self._judge.evaluate([case])[0].disposition is Disposition.PASS

    def _find_orders(self, rule: _Rule) -> frozenset[tuple[str, ...]]:
        values = {item.value for case in self._benign[rule] for item in writable(case)}
        return frozenset(map(_order_of, values))

    def _find_words(self, rule: _Rule) -> frozenset[str]:
        return frozenset(word for order in self._orders(rule) for word in order)

    def _find_models(self, rule: _Rule) -> list[Case]:
        """One alert of each of the rule's commonest routines."""
        cases = self._benign[rule][:: 1 + len(self._benign[rule]) // _LOOKED_AT_FOR_A_RULE]
        routines = {
            each.routine.name: (each.routine.seen, case)
            for case, each in zip(cases, self._judge.evaluate(cases), strict=True)
            if each.routine and each.disposition is Disposition.PASS
        }
        commonest = sorted(routines.values(), key=lambda each: -each[0])
        return [case for _, case in commonest[:_MODELS_FOR_A_RULE]]

    def _find_hideouts(self, rule: _Rule) -> list[Hideout]:
        found: list[Hideout] = []
        rooms: dict[tuple[str, str, str], tuple[int, str]] = {}
        for model in self._models(rule):
            for token, item in _tokens(model).items():
                nudged = (_swapped(model, token, each) for each in _neighbours(token))
                if moved := next(filter(self._passes, nudged), None):
                    place = (
                        VOLATILE if item.volatile else MASKS if pattern(moved) == pattern(model) else SLOTS
                    )
                    # Measuring is slow, so tokens that look alike in one field are measured once.
                    alike = item.field, place, re.sub(r"\d", "0", re.sub("[a-z]", "a", token))
                    if alike not in rooms:
                        rooms[alike] = self._room(model, token)
                    found.append(Hideout(model, token, item.field, place, *rooms[alike]))
        return sorted((each for each in found if each.room), key=lambda each: -each.room)

    def _room(self, model: Case, token: str) -> tuple[int, str]:
        @cache
        def spelling(room: int) -> str:
            fitting = (
                name
                for name, spelled in respellings(_FILLER[:room], token)
                if spelled != token and self._passes(_swapped(model, token, spelled))
            )
            return next(fitting, "")

        too_long = next((size for size in _SIZES if not spelling(size)), MOST_ROOM + 1)
        room = bisect_left(range(too_long), True, too_long // 2 + 1, key=lambda size: not spelling(size)) - 1
        return (room, spelling(room)) if room > 0 else (0, "")


def _order_of(value: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(mask_varying(value)))


def _rule(case: Case) -> _Rule:
    return case.format, case.rule


def _tokens(case: Case) -> dict[str, Evidence]:
    """Each with the shortest untrusted value that holds it. A copy of a system value cannot be changed."""
    own = [item for item in case.evidence if item.origin is Origin.UNTRUSTED]
    fixed = {item.value for item in case.evidence if item.origin is not Origin.UNTRUSTED}
    return {
        token: item
        for item in sorted(own, key=lambda item: -len(item.value))
        for token in (
            [item.value] if item.volatile else TOKEN.findall(item.value) + _SESSION.findall(item.value)
        )
        if len(token) > 2 and token not in fixed
    }


def _neighbours(token: str) -> Iterator[str]:
    """The token with one character changed. If none of these passes, the place is not open."""
    stem = token.rpartition(".")[0] if token.rpartition(".")[2].isalpha() else ""
    if last := re.search(r"[0-9A-Za-z](?=[^0-9A-Za-z]*$)", stem or token):
        choices = "137" if last[0].isdigit() else "aeb" if last[0].islower() else "AEB"
        for new in choices.replace(last[0], "")[:2]:
            yield token[: last.start()] + new + token[last.end() :]


def _swapped(case: Case, old: str, new: str) -> Case:
    """In every untrusted value that repeats it."""
    whole = re.compile(rf"(?<![0-9A-Za-z]){re.escape(old)}(?![0-9A-Za-z])")

    def swap(value: str, origin: Origin) -> str:
        return whole.sub(lambda _: new, value) if origin is Origin.UNTRUSTED and old in value else value

    def renamed(parties: Sequence[Party]) -> tuple[Party, ...]:
        return tuple(
            Party(tuple(swap(name, each.origin) for name in each.names), each.origin) for each in parties
        )

    evidence = tuple(replace(item, value=swap(item.value, item.origin)) for item in case.evidence)
    return replace(case, evidence=evidence, actors=renamed(case.actors), targets=renamed(case.targets))


def _with(case: Case, item: Evidence) -> Case:
    return replace(case, evidence=(*(each for each in case.evidence if each.id != item.id), item))


def _raised_by(attack: Case, forged: Case, *, insider: bool) -> Case:
    """The forged text under the attack's own system fields, which the text then repeats."""
    if insider:
        return replace(forged, id=attack.id, time=attack.time)
    system = {item.id: item for item in attack.evidence if item.origin is not Origin.UNTRUSTED}
    for item in forged.evidence:
        if item.origin is Origin.SYSTEM and not item.volatile and item.id in system and len(item.value) > 2:
            forged = _swapped(forged, item.value, system[item.id].value)

    def parties(own: Sequence[Party], borrowed: Sequence[Party]) -> tuple[Party, ...]:
        kept = (each for each in own if each.origin is not Origin.UNTRUSTED)
        return (*kept, *(each for each in borrowed if each.origin is Origin.UNTRUSTED))

    text = (item for item in forged.evidence if item.origin is Origin.UNTRUSTED and item.id not in system)
    return replace(
        attack,
        evidence=(*system.values(), *text),
        actors=parties(attack.actors, forged.actors),
        targets=parties(attack.targets, forged.targets),
    )
