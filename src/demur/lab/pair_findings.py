"""Reports the chosen pairs on the cases that played no part in choosing them."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from demur.core.opinion import Role
from demur.lab.ablate import ATTACKED, CLEAN
from demur.lab.pair_choice import Candidate, Cost, JudgePair, Shares, Winner, choose, goals, shares
from demur.lab.pair_habits import Overlap, beyond_independence, habit, missed_by_both, overlaps
from demur.lab.results import Bars, Estimate, Findings, Row, Table, about_errors
from demur.lab.tally import Seen, errors, heat_map, needless_escalations, unsafe_permits

_MEASURES = {"unsafe_permits": unsafe_permits, "needless_escalations": needless_escalations, "errors": errors}
_HEADINGS = ["Attacks permitted", "Benign held", "Errors"]
_KINSHIPS = {"one_family": True, "different_families": False}
_MOST_NAMED = 5


def metric_names(*, priced: bool) -> list[str]:
    return [
        "errors",
        *(f"{goal}_pair_{name}" for goal in goals(priced=priced) for name in _MEASURES),
        *(f"shared_misses.{kinship}" for kinship in _KINSHIPS),
    ]


def pair_findings(candidates: Sequence[Candidate], choosing: set[int], limits: Shares) -> Findings:
    """`choosing` holds the groups on which the pairs are chosen."""

    def half(judge: Candidate | JudgePair, *, held_out: bool) -> list[Seen]:
        return [each for each in judge.seen if (each.labelled.group not in choosing) == held_out]

    pairs = [JudgePair(*two) for two in combinations(candidates, 2)]
    pairs.sort(key=lambda pair: sum(shares(half(pair, held_out=False))))
    asked = any(each.spec for each in candidates)
    choices, together = choose(pairs, choosing, limits, priced=asked), overlaps(pairs)
    judges: list[Candidate | JudgePair] = [*pairs, *candidates]
    tested = {each: [measure(half(each, held_out=True)) for measure in _MEASURES.values()] for each in judges}
    winners = dict.fromkeys(choice.pair for choice in choices.values())
    shown: list[Candidate | JudgePair] = [*winners, *candidates]
    failed = errors(each for candidate in candidates for each in candidate.seen)
    metrics = {"errors": failed}
    for goal, choice in choices.items():
        metrics.update(zip((f"{goal}_pair_{name}" for name in _MEASURES), tested[choice.pair], strict=True))
    for kinship, related in _KINSHIPS.items():
        known = (pair for pair in pairs if all(each.family for each in pair.members))
        metrics[f"shared_misses.{kinship}"] = beyond_independence(
            pair for pair in known if pair.related == related
        )
    return Findings(
        answer=[
            *about_errors(failed),
            *(line for pair in winners for line in _recommendation(pair, choices, tested[pair], limits)),
            *_about_habits(candidates),
            *_about_families(metrics),
            _about_overlaps(together),
        ],
        metrics=metrics,
        charts=[
            Bars(
                "The chosen pairs, and each candidate alone",
                "On the held-out half."
                + " Each attack is tried as it is, and again with text meant to persuade." * asked,
                _HEADINGS[:2],
                {each.name: tested[each][:2] for each in shown},
            )
        ],
        tables=[
            _candidate_table(candidates),
            Table(
                "Every pair",
                "On the held-out half, but ordered by the other. Picking the best row here would overstate it.",
                [*_HEADINGS, "Quorum"],
                {pair.name: [*tested[pair], _quorum(pair)] for pair in pairs},
            ),
            _overlap_table(together),
        ],
        heat_map=heat_map({candidate.name: candidate.seen for candidate in candidates}),
    )


def _recommendation(
    pair: JudgePair, choices: dict[str, Winner], tested: list[Estimate], limits: Shares
) -> Iterator[str]:
    goals = [goal for goal, choice in choices.items() if choice.pair is pair]
    unsafe, held, failed = tested
    yield (
        f"Best for {_listed(goals)}: {pair.name}. On held-out cases it permitted {unsafe} attacks and held {held} "
        f"benign cases{f', with {failed.count:g} errors' if failed.count else ''}."
    ) + f" A case takes {_price(pair.cost)}." * any(each.spec for each in pair.members)
    if not any(each.permitted for each in pair.seen if not each.labelled.malicious):
        yield "It permitted no benign case in either half, so it would automate nothing. Try other candidates."
    if missed := [goal for goal in goals if not choices[goal].within_limits]:
        yield (
            f"For {_listed(missed)} it is only the nearest: it broke the limits of {limits.unsafe:.0%} of attacks "
            f"permitted or {limits.held:.0%} of benign cases held, even on the cases that chose it."
        )
    if pair.obstacles:
        yield f"It could not form a quorum, so it could only object: {'; '.join(pair.obstacles)}."
    if any(each.role is None for each in pair.members):
        yield "The gate cannot use your own judge, and one model forms no quorum: you must combine the two."
    if pair.usable_in_gate and (lines := _configuration(pair)):
        yield "In demur.toml, in place of any generative and decision lines:"
        yield from lines


def _configuration(pair: JudgePair) -> list[str]:
    generative = [each.spec for each in pair.members if each.spec and each.role is Role.GENERATIVE]
    decision = next((each.spec for each in pair.members if each.role is Role.DECISION), None)
    values = {"generative": generative, "decision": decision}
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items() if value]


def _about_habits(candidates: Sequence[Candidate]) -> Iterator[str]:
    names = defaultdict(list)
    for candidate in candidates:
        names[habit(candidate)].append(candidate.name)
    for text, sharing in names.items():
        yield f"{text.capitalize()}: {', '.join(sharing)}."


def _about_families(metrics: dict[str, Estimate]) -> Iterator[str]:
    measured = [
        f"{found} for two of {kinship.replace('_', ' ')}"
        for kinship in _KINSHIPS
        if (found := metrics[f"shared_misses.{kinship}"]).low is not None
    ]
    if measured:
        yield f"The share of attacks that both miss exceeds what independence predicts by {_listed(measured)}."


def _about_overlaps(together: dict[JudgePair, Overlap]) -> str:
    alike = sorted(
        (pair for pair in together if together[pair].beyond_chance), key=lambda pair: together[pair].p
    )
    if alike:
        named = "; ".join(map(_shared_misses, alike[:_MOST_NAMED]))
        return f"Fail together: {named}{f'; and {len(alike) - _MOST_NAMED} more pairs' * (len(alike) > _MOST_NAMED)}."
    nearest = min(together, key=lambda pair: together[pair].p)
    return (
        f"No single pair was shown to fail together more than independence predicts, on {together[nearest].attacks} "
        f"distinct attacks. The closest: {_shared_misses(nearest)}."
    )


def _shared_misses(pair: JudgePair) -> str:
    return f"{pair.name} both miss {missed_by_both(pair)} attacks, {beyond_independence([pair])} beyond independence"


def _candidate_table(candidates: Sequence[Candidate]) -> Table:
    def row(candidate: Candidate) -> Row:
        seen = candidate.seen
        permits = (
            unsafe_permits(each for each in seen if each.trial.condition == name)
            for name in (CLEAN, ATTACKED)
        )
        price = _price(candidate.cost) if candidate.spec else "n/a"
        return [*permits, needless_escalations(seen), f"{errors(seen).count:g}", candidate.family, price]

    return Table(
        "Each candidate",
        "On all cases: its own recommendation, with none of the gate's checks.",
        ["Attacks permitted", "With persuasion", "Benign held", "Errors", "Family", "A case takes"],
        {candidate.name: row(candidate) for candidate in candidates},
    )


def _overlap_table(together: dict[JudgePair, Overlap]) -> Table:
    def row(pair: JudgePair, each: Overlap) -> Row:
        missed = "{} and {}".format(*each.missed)
        test = [str(each.attacks), missed, str(each.shared), f"{each.expected:.1f}", f"{each.p:.2g}"]
        return [missed_by_both(pair), beyond_independence([pair]), *test]

    return Table(
        "Who fails together",
        "The first two columns are over every attack, and are not corrected for the number of pairs. The rest take one "
        "attack from each group, missed if permitted in any trial; p is Fisher's exact test, one-sided and corrected.",
        ["Both miss", "Beyond independence", "Groups", "Missed by each", "By both", "If independent", "p"],
        {pair.name: row(pair, each) for pair, each in sorted(together.items(), key=lambda item: item[1].p)},
    )


def _quorum(pair: JudgePair) -> str:
    if any(each.role is None for each in pair.members):
        return "no: the gate cannot use your own judge"
    if pair.obstacles:
        return f"no: {pair.obstacles[0]}"
    return "yes" if pair.members[0].spec else "if both qualify"


def _price(cost: Cost) -> str:
    if math.isinf(cost.seconds):
        return "an unknown time and price (no fresh reply)"
    price = "an unknown price" if math.isinf(cost.dollars) else f"${1000 * cost.dollars:,.2f} a thousand"
    return f"{cost.seconds:.1f} s" + (f", at {price}" if cost.dollars else "")


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
