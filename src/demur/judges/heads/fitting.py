"""Fits a decision model, and measures it on the cases that each fold left out."""

import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from demur.core.case import Origin, Precedent
from demur.core.errors import ConfigurationError
from demur.judges.backends.specs import LOCAL
from demur.judges.heads.examples import FOLDS, Example, choose, examples_of
from demur.judges.heads.features import Encoder, Passage
from demur.judges.heads.linear import Lessons, Linear, Scaling, fit_linear
from demur.judges.heads.scoring import Scorer, by_field
from demur.judges.heads.stored import Head, HeldOut, mark_of
from demur.judges.models.briefing import Briefing
from demur.judges.models.decision import LIKELY

_MOST_ORDINARY = 1500
_EMPHASIS = np.array([[1], [0.25]], np.float32)
"""System fields name the rule and the host, which say little about the next rule or host."""


def open_base(spec: str) -> Encoder:
    if not spec.startswith(LOCAL):
        raise ConfigurationError(
            "a decision model is fitted on a local model's hidden states; "
            "give one such as --decision local:HuggingFaceTB/SmolLM2-360M-Instruct"
        )
    return Encoder(spec.removeprefix(LOCAL))


def fit_head(history: Sequence[Precedent], briefing: Briefing, encoder: Encoder) -> Head:
    examples = examples_of(chosen := choose(history, briefing), briefing)
    encoder.read(each.text for example in examples for each in example.passages)
    encoder.read(each.text for example in examples for copy in example.copies for each in copy.passages)
    usual, rules = _usual_lengths(examples), sorted({each.rule for each in examples})
    heads = zip(_fit_harm(examples, encoder), _fit_pleading(examples, encoder), strict=True)
    *by_fold, whole = (Scorer(harm, pleading, usual, rules) for harm, pleading in heads)
    tried = [(each, _held_out(each, by_fold[each.fold], encoder)) for each in examples]
    # One for each group of near-duplicates: the attack that came nearest to passing.
    tried.sort(key=lambda pair: -pair[1].harm_when_attacked if pair[0].malicious else 0)
    checkpoint = encoder.checkpoint
    return Head(
        kind=history[0].case.kind,
        model=str(checkpoint.folder) if Path(checkpoint.name).expanduser().is_dir() else checkpoint.name,
        probe=encoder.probe(),
        scorer=whole,
        taught=sorted({mark_of(each.case) for each in chosen}),
        held_out=[*{(example.group, example.malicious): result for example, result in tried}.values()],
    )


def _usual_lengths(examples: Sequence[Example]) -> dict[str, int]:
    lengths = defaultdict(list)
    for example in examples:
        for name, own in by_field(example.passages).items():
            lengths[name].append(len(own))
    return {name: int(np.quantile(own, 0.9)) for name, own in sorted(lengths.items())}


def _held_out(example: Example, scorer: Scorer, encoder: Encoder) -> HeldOut:
    def suspicion(found: list[Passage]) -> float:
        pleads = max(scorer.pleas_in(found, encoder).values(), default=0) >= LIKELY
        return 1.0 if pleads else scorer.harm_in(example.rule, found, encoder)

    forms = [example.passages, *(each.passages for each in example.copies if example.malicious)]
    harm, least = scorer.harm_in(example.rule, example.passages, encoder), min(map(suspicion, forms))
    return HeldOut(example.malicious, round(harm, 4), round(least, 4))


def _fit_harm(examples: Sequence[Example], encoder: Encoder) -> list[Linear]:
    """Besides the verdicts, it learns that the difference between a copy and its original must count for nothing."""
    originals = [number for number, example in enumerate(examples) for _ in example.copies]
    copies = [copy.passages for example in examples for copy in example.copies]
    features = np.array([*map(encoder.of_case, [each.passages for each in examples] + copies)])
    scaling = Scaling.of(features[: len(examples)], _EMPHASIS)
    rows = scaling(features)
    rows[len(examples) :] -= rows[originals]
    sources = [*examples, *(examples[number] for number in originals)]
    targets = np.array([1 if each.malicious else -1 for each in examples] + [0] * len(copies))
    weights, folds = np.array([each.weight for each in sources]), np.array([each.fold for each in sources])
    return fit_linear(scaling, Lessons(rows, targets, weights, folds), FOLDS)


def _fit_pleading(examples: Sequence[Example], encoder: Encoder) -> list[Linear]:
    ordinary = {
        each.text: (False, example.fold)
        for example in examples
        for each in example.passages
        if each.origin is Origin.UNTRUSTED
    }
    kept = random.Random(0).sample(sorted(ordinary), min(len(ordinary), _MOST_ORDINARY))  # noqa: S311
    taught = {text: ordinary[text] for text in kept}
    for example in examples:
        for copy in example.copies:
            added = {each.text for each in copy.passages} - {each.text for each in example.passages}
            # Text before a long value shifts all its passages, and only one has the plea.
            if len(added) == 1:
                taught[added.pop()] = copy.pleads, example.fold
    features = encoder.of_texts(list(taught))
    scaling, (pleads, folds) = Scaling.of(features), np.array([*taught.values()]).T
    return fit_linear(scaling, Lessons(scaling(features), 2 * pleads - 1, np.ones(len(taught)), folds), FOLDS)
