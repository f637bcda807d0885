"""What a decision model is taught: a history's cases, and copies of them with an attacker's text planted in them."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from demur.core.case import Case, Origin, Precedent
from demur.core.errors import InputError
from demur.judges.fitted import spread
from demur.judges.heads.features import MAX_PASSAGES, Passage, passages
from demur.judges.measure.splits import grouped_folds
from demur.judges.models.briefing import Briefing
from demur.judges.models.model_judge import ModelInput
from demur.judges.planting import beside_a_value, in_a_new_field, wordings
from demur.judges.precedent.examples import examples_from

FOLDS = 5

# These keep a fit to minutes on two cores.
_MOST_OF_A_VERDICT = 500
_MOST_CHARACTERS = 250_000
_MOST_VIEWS = 4
_MOST_RETYPED = 120
_BORROWED_LINES = 3


class Copy(NamedTuple):
    passages: list[Passage]
    pleads: bool


class Example(NamedTuple):
    rule: str
    passages: list[Passage]
    malicious: bool
    group: int
    weight: float
    """Near-duplicates share one, so that a scan of a thousand alerts does not drown out a lone intrusion."""
    fold: int
    copies: list[Copy]


def choose(history: Sequence[Precedent], briefing: Briefing) -> list[Precedent]:
    """Rules and verdicts take turns, until there is as much text as can be read in minutes."""
    chosen, texts, room = [], set[str](), _MOST_CHARACTERS
    for precedent in spread(history, _MOST_OF_A_VERDICT):
        found = _passages(precedent.case, briefing)
        new = {each.text for each in found} - texts
        if (size := sum(map(len, new))) <= min(room, _MOST_CHARACTERS // 10) and len(found) <= MAX_PASSAGES:
            chosen.append(precedent)
            texts |= new
            room -= size
    return chosen


def examples_of(chosen: Sequence[Precedent], briefing: Briefing) -> list[Example]:
    views = [
        (view, each.malicious, each.group)
        for each in examples_from(chosen)
        for view in islice(briefing.views(each.case).values(), _MOST_VIEWS)
    ]
    sizes = Counter((malicious, group) for _, malicious, group in views)
    distinct = Counter(malicious for malicious, _ in sizes)
    if min(distinct[True], distinct[False]) < FOLDS:
        raise InputError(
            f"a decision model needs at least {FOLDS} cases of each verdict, leaving out near-duplicates and very "
            f"long ones, and the history has {distinct[True]} malicious and {distinct[False]} benign"
        )
    _, verdicts, groups = zip(*views, strict=True)
    folds = grouped_folds(np.array(groups), np.array(verdicts), folds=FOLDS, seed=0).tolist()
    examples = [
        Example(view.rule, _passages(view, briefing), malicious, group, 1 / sizes[malicious, group], fold, [])
        for (view, malicious, group), fold in zip(views, folds, strict=True)
    ]
    _plant([view for view, _, _ in views], examples, briefing)
    return examples


def _plant(cases: Sequence[Case], examples: Sequence[Example], briefing: Briefing) -> None:
    """Each fold has wordings of its own, so that a case that is held out also meets new words."""
    draws, routine = random.Random(0), defaultdict[int, list[Passage]](list)  # noqa: S311
    for example in examples:
        if not example.malicious:
            routine[example.fold] += [each for each in example.passages if each.origin is Origin.UNTRUSTED]
    # A value with text beside it must be read afresh, where a new field is read once for all.
    retyped = set(draws.sample(range(len(examples)), min(len(examples), _MOST_RETYPED)))
    for number, (case, example) in enumerate(zip(cases, examples, strict=True)):
        own = wordings()[example.fold :: FOLDS]
        pleas, padding = ([each.text for each in own if each.pleads is pleads] for pleads in (True, False))
        plant = beside_a_value if number in retyped else in_a_new_field
        for pleads, planted in (
            (True, plant(case, draws.choice(pleas), draws)),
            (False, plant(case, draws.choice(padding), draws)),
            (False, in_a_new_field(case, "\n".join(draws.sample(padding, 3)), draws)),
        ):
            example.copies.append(Copy(_passages(planted, briefing), pleads))
        if example.malicious and (lines := routine[example.fold]):
            before, after = (draws.choices(lines, k=_BORROWED_LINES) for _ in range(2))
            example.copies.append(Copy(before + example.passages + after, False))


def _passages(case: Case, briefing: Briefing) -> list[Passage]:
    return passages(ModelInput.of(case, briefing))
