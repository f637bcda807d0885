"""Learns a judge from a history, and measures it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from msgspec.structs import replace

from demur.core.case import Precedent
from demur.core.errors import ConfigurationError
from demur.judges.backends.embedding import Embedder, Vectors
from demur.judges.precedent.audit import audit
from demur.judges.precedent.calibration import (
    attacks_needed,
    benign_ceiling,
    choose_threshold,
    distinct_attacks,
)
from demur.judges.precedent.examples import Example, examples_from, labels, weights
from demur.judges.precedent.precedents import Precedents, past_cases
from demur.judges.precedent.report import FitReport, TradeOff, by_rule, judged, tally
from demur.judges.precedent.scoring import cross_fit
from demur.judges.precedent.semantic import Embed

_BUDGETS = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2)


def fit(
    history: Sequence[Precedent], embedder: Embedder, *, max_miss: float, seed: int = 0
) -> tuple[Precedents, FitReport]:
    """The same history, in any order, gives the same judge. One too small gives a judge that holds all."""
    if not 0 < max_miss < 1:
        raise ConfigurationError(f"the miss rate must lie between 0 and 1, such as 0.05, not {max_miss:g}")
    examples = examples_from(history)
    malicious, weight = labels(examples), weights(examples)
    attacks = int(malicious.sum())
    shortfall = _shortfall(examples, max_miss)
    warnings = [shortfall] if shortfall else list(_thin_evidence(examples, max_miss))
    if left_out := len(history) - len(examples):
        warnings.append(f"{left_out:,} past case(s) were left out, as repeats or as too long to judge.")
    warnings += audit(examples)
    report = FitReport(max_miss=max_miss, benign=len(examples) - attacks, malicious=attacks, warnings=())

    scorer = threshold = None
    if not shortfall:
        embed = _embedded_ahead(examples, embedder.embed)
        scorer, scores = cross_fit(examples, embed, seed)
        thresholds = {
            budget: choose_threshold(scores, malicious, weight, budget)
            for budget in sorted({max_miss, *_BUDGETS})
            if distinct_attacks(examples) >= attacks_needed(budget)
        }
        threshold = thresholds[max_miss]
        if threshold is None:
            warnings.append(
                f"No benign case can be closed at a miss rate of {max_miss:g}, so every case is held."
            )
        results, ceiling = judged(examples, scores, threshold), benign_ceiling(scores, malicious)
        report = replace(
            report,
            overall=tally(results),
            trade_off=tuple(
                TradeOff(budget, tally(judged(examples, scores, at))) for budget, at in thresholds.items()
            ),
            rules=by_rule(results),
            ceiling=ceiling,
            at_ceiling=tally(judged(examples, scores, ceiling)),
        )

    fitted = Precedents(
        max_miss=max_miss,
        warnings=tuple(warnings),
        embedding=embedder.identity if scorer else "",
        sources=tuple(sorted({example.case.source for example in examples})),
        benign_rules=tuple(
            sorted({(one.case.format, one.case.rule) for one in examples if not one.malicious})
        ),
        scorer=scorer,
        threshold=threshold,
        past_cases=past_cases(examples) if scorer else (),
    )
    return fitted, replace(report, warnings=fitted.warnings)


def _embedded_ahead(examples: Sequence[Example], embed: Embed) -> Embed:
    """The folds ask for each passage many times. The model starts on them all, while the fit goes on."""
    every = list({passage for seen in {one.features for one in examples} for passage in seen.passages})
    background = ThreadPoolExecutor(1)
    ahead = background.submit(lambda: dict(zip(every, map(bytes, embed(every)), strict=True)))
    background.shutdown(wait=False)

    def remembered(passages: Sequence[str]) -> Vectors:
        known = ahead.result()
        if not passages:
            return embed(passages)
        missing = [passage for passage in passages if passage not in known]
        known.update(zip(missing, map(bytes, embed(missing)), strict=True))
        return np.frombuffer(b"".join(map(known.__getitem__, passages)), np.int8).reshape(len(passages), -1)

    return remembered


def _shortfall(examples: Sequence[Example], max_miss: float) -> str | None:
    """Why no judge can be calibrated on these examples."""
    attacks, needed = distinct_attacks(examples), attacks_needed(max_miss)
    if attacks < needed:
        supported = f", which support {_supported(attacks)}" if attacks > 1 else ""
        return (
            f"Every case is held: a miss rate of {max_miss:g} needs {needed:,} distinct attacks, "
            f"and the history has {attacks:,}{supported}."
        )
    if all(example.malicious for example in examples):
        return "Every case is held: the history has no benign example."
    if len({example.group for example in examples}) < 2:
        return "Every case is held: the past cases are all near-duplicates, so none is left to test on."
    return None


def _thin_evidence(examples: Sequence[Example], max_miss: float) -> Iterator[str]:
    groups = len({example.group for example in examples if example.malicious})
    if groups < attacks_needed(max_miss):
        yield (
            f"The malicious examples fall into only {groups:,} group(s) of near-duplicates. For attacks that "
            f"repeat none of them, that supports a miss rate of {_supported(groups)}, not {max_miss:g}."
        )


def _supported(attacks: int) -> str:
    """Rounded up, so that the rate can be asked for as written."""
    scale = 10 ** (len(str(attacks)) + 1)
    return f"{-(-scale // (attacks + 1)) / scale:g}"
