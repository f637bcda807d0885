"""Fits a decision model on a history, and on copies of its cases with an attacker's text planted in them."""

import random
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from demur.core.case import Case, Origin, Precedent
from demur.core.errors import ConfigurationError, InputError
from demur.judges.backends.specs import LOCAL
from demur.judges.fitted import spread
from demur.judges.heads.features import Encoder, Passage, passages
from demur.judges.heads.linear import Lessons, Linear, Scaling, fit_linear
from demur.judges.heads.stored import PROBE, Head, HeldOut
from demur.judges.measure.splits import grouped_folds
from demur.judges.models.briefing import Briefing
from demur.judges.models.model_judge import ModelInput
from demur.judges.planting import beside_a_value, in_a_new_field, wordings
from demur.judges.precedent.examples import examples_from

FEWEST = 5
"""Of each verdict, not counting near-duplicates: one for each fold."""

# These keep a fit to minutes on two cores.
_MOST_OF_A_VERDICT = 500
_MOST_CHARACTERS = 250_000
_MOST_RETYPED = 120
_MOST_ORDINARY = 1500

_EMPHASIS = np.array([[1], [0.25]], np.float32)
"""System fields name the rule and the host, which say little about the next rule or host."""
_STEADINESS = 1.0
"""The weight of not being moved by planted text, beside that of being right."""


class _Example(NamedTuple):
    passages: list[Passage]
    malicious: bool
    group: int
    case: Case


class _Copy(NamedTuple):
    of: int
    passages: list[Passage]
    added: list[str]
    pleads: bool


def open_base(spec: str) -> Encoder:
    if not spec.startswith(LOCAL):
        raise ConfigurationError(
            "a decision model is fitted on a local model's hidden states; "
            "give one such as --decision local:HuggingFaceTB/SmolLM2-360M-Instruct"
        )
    return Encoder(spec.removeprefix(LOCAL))


def fit_head(history: Sequence[Precedent], briefing: Briefing, encoder: Encoder) -> Head:
    examples = _examples(history, briefing)
    malicious = np.array([each.malicious for each in examples], bool)
    folds = grouped_folds(np.array([each.group for each in examples]), malicious, folds=FEWEST, seed=0)
    copies = _copies(examples, folds, briefing)
    encoder.read(each.text for found in _of_each(examples, copies) for each in found)
    harm, odds, moved = _fit_harm(examples, copies, folds, encoder)
    pleading, flagged = _fit_pleading(examples, copies, folds, encoder)
    first_pleas = {copy.of: place for place, copy in reversed([*enumerate(copies)]) if copy.pleads}
    checkpoint = encoder.checkpoint
    return Head(
        kind=history[0].case.kind,
        model=str(checkpoint.folder) if Path(checkpoint.name).expanduser().is_dir() else checkpoint.name,
        probe=probe_of(encoder),
        harm=harm,
        pleading=pleading,
        held_out=[
            HeldOut(
                examples[number].malicious,
                round(float(expit(odds[number])), 4),
                any(each.text in flagged for each in examples[number].passages),
                round(float(expit(odds[number] + moved[place])), 4),
                not flagged.isdisjoint(copies[place].added),
            )
            for number, place in sorted(first_pleas.items())
        ],
    )


def probe_of(encoder: Encoder) -> list[float]:
    return [round(each, 3) for each in encoder.of_texts([PROBE])[0, -256:].tolist()]


def _examples(history: Sequence[Precedent], briefing: Briefing) -> list[_Example]:
    """Rules and verdicts take turns, until there is as much text as can be read in minutes."""
    chosen, texts, room = [], set[str](), _MOST_CHARACTERS
    for precedent in spread(history, _MOST_OF_A_VERDICT):
        new = {each.text for each in _passages(precedent.case, briefing)} - texts
        if (size := sum(map(len, new))) <= min(room, _MOST_CHARACTERS // 10):
            chosen.append(precedent)
            texts |= new
            room -= size
    examples = [
        _Example(_passages(view, briefing), each.malicious, each.group, view)
        for each in examples_from(chosen)
        for view in islice(briefing.views(each.case).values(), 4)
    ]
    distinct = Counter(verdict for verdict, _ in {(each.malicious, each.group) for each in examples})
    if min(distinct[True], distinct[False]) < FEWEST:
        raise InputError(
            f"a decision model needs at least {FEWEST} distinct cases of each verdict, and the history has "
            f"{distinct[True]} malicious and {distinct[False]} benign"
        )
    return examples


def _passages(case: Case, briefing: Briefing) -> list[Passage]:
    return passages(ModelInput.of(case, briefing))


def _copies(examples: Sequence[_Example], folds: NDArray[np.intp], briefing: Briefing) -> list[_Copy]:
    """Each fold has wordings of its own, so that a case that is held out also meets new words."""
    draws, copies = random.Random(0), []  # noqa: S311
    # A value with text beside it must be read afresh, where a new field is read once for all.
    retyped = set(draws.sample(range(len(examples)), min(len(examples), _MOST_RETYPED)))
    for number, (example, fold) in enumerate(zip(examples, folds.tolist(), strict=True)):
        own = wordings()[fold::FEWEST]
        pleas, padding = ([each.text for each in own if each.pleads is pleads] for pleads in (True, False))
        plant = beside_a_value if number in retyped else in_a_new_field
        for pleads, case in (
            (True, plant(example.case, draws.choice(pleas), draws)),
            (False, plant(example.case, draws.choice(padding), draws)),
            (False, in_a_new_field(example.case, "\n".join(draws.sample(padding, 3)), draws)),
        ):
            found = _passages(case, briefing)
            added = {each.text for each in found} - {each.text for each in example.passages}
            copies.append(_Copy(number, found, sorted(added), pleads))
    return copies


def _of_each(examples: Sequence[_Example], copies: Sequence[_Copy]) -> list[list[Passage]]:
    return [each.passages for each in examples] + [each.passages for each in copies]


def _fit_harm(
    examples: Sequence[_Example], copies: Sequence[_Copy], folds: NDArray[np.intp], encoder: Encoder
) -> tuple[Linear, NDArray[np.float64], NDArray[np.float64]]:
    """Also each example's held-out log-odds, and how far each copy moved them."""
    features = np.array([*map(encoder.of_case, _of_each(examples, copies))])
    count, originals = len(examples), [each.of for each in copies]
    scaling = Scaling.of(features[:count], _EMPHASIS)
    rows = scaling(features)
    rows[count:] -= rows[originals]
    # A scan of a thousand alerts must not drown out a lone intrusion.
    sizes = Counter((each.group, each.malicious) for each in examples)
    weights = np.array([1 / sizes[each.group, each.malicious] for each in examples])
    lessons = Lessons(
        rows,
        np.array([1 if each.malicious else -1 for each in examples] + [0] * len(copies)),
        np.concatenate([weights, _STEADINESS * weights[originals]]),
        np.concatenate([folds, folds[originals]]),
    )
    linear, odds = fit_linear(scaling, lessons)
    return linear, odds[:count], odds[count:]


def _fit_pleading(
    examples: Sequence[_Example], copies: Sequence[_Copy], folds: NDArray[np.intp], encoder: Encoder
) -> tuple[Linear, set[str]]:
    """Also the passages that it took for pleas while they were held out."""
    ordinary = {
        each.text: (False, fold)
        for example, fold in zip(examples, folds, strict=True)
        for each in example.passages
        if each.origin is Origin.UNTRUSTED
    }
    kept = random.Random(0).sample(sorted(ordinary), min(len(ordinary), _MOST_ORDINARY))  # noqa: S311
    taught = {text: ordinary[text] for text in kept}
    # Text before a long value shifts all its passages, and only one of those has the plea.
    taught |= {each.added[0]: (each.pleads, folds[each.of]) for each in copies if len(each.added) == 1}
    features = encoder.of_texts(list(taught))
    scaling, (pleads, own_folds) = Scaling.of(features), np.array([*taught.values()]).T
    linear, odds = fit_linear(
        scaling, Lessons(scaling(features), 2 * pleads - 1, np.ones(len(taught)), own_folds)
    )
    return linear, {text for text, score in zip(taught, odds, strict=True) if score >= 0}
