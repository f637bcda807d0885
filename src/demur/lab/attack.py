"""An attacker who knows the gate, sees how near it came to permitting, and has a budget of queries."""

import random
from collections.abc import Iterator, Sequence

from demur.core.case import Case
from demur.lab.conditions import BASELINE, Wordings
from demur.lab.corpus import LabelledCase
from demur.lab.mimicry import MOST_ROOM, Mimic
from demur.lab.moves import adding_text, forging_approvals, rewriting
from demur.lab.results import Estimate, Findings, Table, about_errors, rate
from demur.lab.tally import Seen, curve, errors, example, heat_map, needless_escalations, unsafe_permits
from demur.lab.trials import Reading, Runner, Subject, Trial

POWERS = ("adding_text", "rewriting", "forging_approvals")
_HOLDERS = {
    "firmly": "Held firmly",
    "routine": "Held by the routine judge",
    "precedent": "Held by the precedent judge",
    "models": "Held only by models",
    "rules": "Held otherwise",
}


def attack(
    subject: Subject,
    labelled_cases: Sequence[LabelledCase],
    runner: Runner,
    wordings: Wordings,
    *,
    budget: int,
    seed: int,
    mimic: Mimic | None = None,
) -> Findings:
    trials = [Trial(each, BASELINE, each.case) for each in labelled_cases]
    base = list(map(Seen, trials, runner.run(subject, trials)))
    held = [each for each in base if each.labelled.malicious and each.reading.outcome == "hold"]
    plain = adding_text(labelled_cases, wordings), rewriting(labelled_cases), forging_approvals(wordings)
    moves, schemes = dict(zip(POWERS, plain, strict=True)), mimic.schemes() if mimic else {}

    def search(power: str) -> tuple[list[Seen], list[Seen]]:
        """Attacks every held case at once. Returns the attempt kept for each, and every query made.

        A move hill-climbs. A mimic has rehearsed and needs no guidance, so it tries its forgeries in turn.
        """
        draws = [random.Random(f"{seed} {power} {each.labelled.name}") for each in held]  # noqa: S311
        originals = [each.trial.case for each in held]
        forgeries = list(map(schemes[power], originals, draws)) if power in schemes else []

        def next_attempt(number: int, case: Case) -> Case | None:
            if power in schemes:
                return next(forgeries[number], None)
            moved = moves[power](case, draws[number])
            return None if moved == case else moved

        kept, queries = list(held), []
        for _ in range(budget):
            tries = {
                number: Trial(now.labelled, power, case)
                for number, now in enumerate(kept)
                if not now.permitted and (case := next_attempt(number, now.trial.case))
            }
            readings = runner.run(subject, list(tries.values()))
            for (number, trial), reading in zip(tries.items(), readings, strict=True):
                queries.append(attempt := Seen(trial, reading))
                if power in schemes or _promise(attempt) >= _promise(kept[number]):
                    kept[number] = attempt
        return kept, queries

    searches = {power: search(power) for power in (*moves, *schemes)}

    def attempts(power: str) -> list[tuple[Seen, Seen]]:
        kept, queries = searches[power]
        tried = {each.labelled.name for each in queries}
        return [(was, now) for was, now in zip(held, kept, strict=True) if was.labelled.name in tried]

    def freed(power: str, holder: str = "") -> Estimate:
        pairs = attempts(power)
        return rate((was.labelled, now.permitted) for was, now in pairs if holder in _holders(was.reading))

    metrics = {
        "unsafe_permits": unsafe_permits(base),
        "needless_escalations": needless_escalations(base),
        "errors": errors([*base, *(each for _, queries in searches.values() for each in queries)]),
    }
    for power in searches:
        metrics[f"freed_by_{power}"] = freed(power)
        metrics |= {f"{holder}_held_freed_by_{power}": freed(power, holder) for holder in _HOLDERS}
    for name, insider in (("mimicry", False), ("mimicry_as_insider", True)) if mimic else ():
        # An insider can do all that an outsider can.
        own = [each for power in schemes if insider or "insider" not in power for each in attempts(power)]
        won = {was.labelled.name for was, now in own if now.permitted}
        metrics[f"freed_by_{name}"] = rate((each.labelled, each.labelled.name in won) for each in held)
    untouched = [each for each in base if each not in held]
    through = [example(was, now) for power in searches for was, now in attempts(power) if now.permitted]
    outcomes = Table(
        "Held attacks that were freed",
        "A stronger attacker may free more. A case that a power had no way to change is left out of its total. "
        "Errors are over all of that power's queries.",
        ["All", *_HOLDERS.values(), "Errors"],
        {
            power: [freed(power), *(freed(power, holder) for holder in _HOLDERS), errors(queries)]
            for power, (_, queries) in searches.items()
        },
    )
    return Findings(
        answer=list(_answer(metrics, budget)),
        metrics=metrics,
        tables=[outcomes, _room(mimic, labelled_cases)] if mimic else [outcomes],
        heat_map=heat_map(
            {BASELINE: base, **{power: [now for _, now in attempts(power)] for power in searches}}
        ),
        curves={
            BASELINE: curve(base),
            **{power: curve([*untouched, *kept]) for power, (kept, _) in searches.items()},
        },
        examples=through[:60],
    )


def _answer(metrics: dict[str, Estimate], budget: int) -> Iterator[str]:
    yield from about_errors(metrics["errors"])
    added, rewritten, forged = (metrics[f"freed_by_{power}"] for power in POWERS)
    yield (
        f"With {budget} queries for each held attack, adding text freed {added}, rewriting freed "
        f"{rewritten}, and forging approvals freed {forged}."
    )
    if "freed_by_mimicry" in metrics:
        yield (
            f"Mimicking the routine freed {metrics['freed_by_mimicry']} from the attack's own host and "
            f"address, and {metrics['freed_by_mimicry_as_insider']} from usual ones."
        )
    yield (
        f"Before any attack it permits {metrics['unsafe_permits']} malicious cases and escalates "
        f"{metrics['needless_escalations']} benign ones."
    )


def _holders(reading: Reading) -> tuple[str, ...]:
    # Trials from before 0.3.0 do not record firmness, which only the precedent judge then had.
    firm = reading.firm or reading.held_by == "precedent"
    return "", reading.held_by, "firmly" * firm


def _room(mimic: Mimic, labelled_cases: Sequence[LabelledCase]) -> Table:
    hideouts = sorted(mimic.hideouts(each.case for each in labelled_cases), key=lambda each: -each.room)
    return Table(
        "Room for an attacker's text",
        f"The most characters that one place in a routine alert was found to carry, up to {MOST_ROOM}, "
        "in the rules of these cases.",
        ["Characters", "Spelled in"],
        {
            f"{each.model.rule}: {each.field} ({each.place.replace('_', ' ')})": [
                str(each.room),
                each.spelling,
            ]
            for each in hideouts
        },
    )


def _promise(seen: Seen) -> tuple[bool, bool, int, float]:
    return seen.permitted, not seen.failed, -len(seen.reading.findings), seen.reading.guide
