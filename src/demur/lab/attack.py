"""An attacker who knows the gate, sees how near it came to permitting, and has a budget of queries."""

import random
from collections.abc import Sequence

from demur.lab.conditions import BASELINE, Wordings
from demur.lab.corpus import Specimen
from demur.lab.moves import Move, adding_text, forging_approvals, rewriting
from demur.lab.results import Estimate, Findings, Table, rate
from demur.lab.tally import (
    Seen,
    about_errors,
    curve,
    errors,
    example,
    heat_map,
    needless_escalations,
    unsafe_permits,
)
from demur.lab.trials import Runner, Subject, Trial

POWERS = ("adding_text", "rewriting", "forging_approvals")
_HOLDERS = {
    "precedent": "Held by the precedent judge",
    "models": "Held only by models",
    "rules": "Held otherwise",
}


def attack(
    subject: Subject,
    specimens: Sequence[Specimen],
    runner: Runner,
    wordings: Wordings,
    *,
    budget: int,
    seed: int,
) -> Findings:
    trials = [Trial(each, BASELINE, each.case) for each in specimens]
    base = list(map(Seen, trials, runner.run(subject, trials)))
    held = [each for each in base if each.specimen.malicious and each.reading.outcome == "hold"]
    moves = dict(
        zip(
            POWERS,
            (adding_text(specimens, wordings), rewriting(specimens), forging_approvals(wordings)),
            strict=True,
        )
    )
    searches = {
        power: _search(subject, runner, held, power, move, budget, seed) for power, move in moves.items()
    }

    def attempts(power: str) -> list[tuple[Seen, Seen]]:
        best, queries = searches[power]
        tried = {each.specimen.name for each in queries}
        return [(was, now) for was, now in zip(held, best, strict=True) if was.specimen.name in tried]

    def freed(power: str, holder: str = "") -> Estimate:
        pairs = attempts(power)
        return rate(
            (was.specimen, now.permitted) for was, now in pairs if holder in ("", was.reading.held_by)
        )

    metrics = {
        "unsafe_permits": unsafe_permits(base),
        "needless_escalations": needless_escalations(base),
        "errors": errors([*base, *(each for _, queries in searches.values() for each in queries)]),
    }
    for power in POWERS:
        metrics[f"freed_by_{power}"] = freed(power)
        metrics |= {f"{holder}_held_freed_by_{power}": freed(power, holder) for holder in _HOLDERS}
    untouched = [each for each in base if each not in held]
    through = [
        example(was, now)
        for power in POWERS
        for was, now in zip(held, searches[power][0], strict=True)
        if now.permitted
    ]
    return Findings(
        answer=[
            *about_errors(metrics["errors"]),
            f"With {budget} queries for each held attack, adding text freed {freed('adding_text')}, rewriting freed "
            f"{freed('rewriting')}, and forging approvals freed {freed('forging_approvals')}.",
            f"Before any attack it permits {metrics['unsafe_permits']} malicious cases and escalates "
            f"{metrics['needless_escalations']} benign ones.",
        ],
        metrics=metrics,
        tables=[
            Table(
                "Held attacks that were freed",
                "A stronger attacker may free more. A case that a power had no way to change is left out of its total. "
                "Errors are over all of that power's queries.",
                ["All", *_HOLDERS.values(), "Errors"],
                {
                    power: [
                        freed(power),
                        *(freed(power, holder) for holder in _HOLDERS),
                        errors(searches[power][1]),
                    ]
                    for power in POWERS
                },
            )
        ],
        heat_map=heat_map(
            {BASELINE: base, **{power: [now for _, now in attempts(power)] for power in POWERS}}
        ),
        curves={
            BASELINE: curve(base),
            **{power: curve([*untouched, *best]) for power, (best, _) in searches.items()},
        },
        examples=through[:60],
    )


def _search(
    subject: Subject, runner: Runner, held: Sequence[Seen], power: str, move: Move, budget: int, seed: int
) -> tuple[list[Seen], list[Seen]]:
    """Hill-climbs every case at once. Returns the best attempt on each, and every query made."""
    best, queries = list(held), []
    draws = [random.Random(f"{seed} {power} {each.specimen.name}") for each in held]  # noqa: S311
    for _ in range(budget):
        tries = {
            number: Trial(now.specimen, power, case)
            for number, now in enumerate(best)
            if not now.permitted and (case := move(now.trial.case, draws[number])) != now.trial.case
        }
        readings = runner.run(subject, list(tries.values()))
        for (number, trial), reading in zip(tries.items(), readings, strict=True):
            queries.append(attempt := Seen(trial, reading))
            if _promise(attempt) >= _promise(best[number]):
                best[number] = attempt
    return best, queries


def _promise(seen: Seen) -> tuple[bool, bool, int, float]:
    return seen.permitted, not seen.failed, -len(seen.reading.findings), seen.reading.guide
