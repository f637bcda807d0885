"""Looks for faults in a history that would make its figures better than the judge."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from demur.judges.precedent.examples import Example, representatives
from demur.judges.precedent.text import tokenised

_ENOUGH = 10
_GIVEAWAY = 0.95
_MOST_NAMED = 3
_VERDICT = re.compile(r"(?i)\b(tp|fp|benign|(true|false)[ _-]?positive)\b")


def audit(examples: Sequence[Example]) -> Iterator[str]:
    yield from _conflicts(examples)
    attacks = sum(example.malicious for example in examples)
    if min(attacks, len(examples) - attacks) >= _ENOUGH:
        yield from _leaking_fields(examples)
        yield from _leaking_dates(examples)


def _conflicts(examples: Sequence[Example]) -> Iterator[str]:
    benign = {example.features: example.case.id for example in examples if not example.malicious}
    clashes = [example for example in examples if example.malicious and example.features in benign]
    if clashes:
        yield (
            f"Labels conflict: {len(clashes)} malicious case(s) look exactly like a benign one, such as "
            f"{clashes[0].case.id} and {benign[clashes[0].features]}. The judge cannot tell them apart."
        )


def _leaking_fields(examples: Sequence[Example]) -> Iterator[str]:
    """A field leaks if its presence, or one word in it, all but decides the verdict, or it spells one out."""
    distinct = representatives(examples)
    totals = Counter(example.malicious for example in distinct)
    holders = {True: Counter[tuple[str, str]](), False: Counter[tuple[str, str]]()}
    spelled = Counter[str]()
    for example in distinct:
        shown = [item for item in example.case.evidence if not item.volatile]
        marks = {(item.field, word) for item in shown for word in ("", *tokenised(item.value).split())}
        holders[example.malicious].update(marks)
        spelled.update({item.field for item in shown if _VERDICT.search(item.value)})
    leaks = {field for field, count in spelled.items() if count >= max(_ENOUGH, len(distinct) / 4)}
    if min(totals.values()) >= _ENOUGH:
        leaks |= {
            mark[0]
            for verdict in (True, False)
            for mark, count in holders[verdict].items()
            if count / totals[verdict] - holders[not verdict][mark] / totals[not verdict] >= _GIVEAWAY
        }
    if leaks:
        more = f" and {len(leaks) - _MOST_NAMED} more" if len(leaks) > _MOST_NAMED else ""
        yield (
            f"The verdict may leak through {', '.join(sorted(leaks)[:_MOST_NAMED])}{more}. If that was "
            "written after triage, new cases will lack it: remove it, or mark it volatile in the trust map."
        )


def _leaking_dates(examples: Sequence[Example]) -> Iterator[str]:
    """The verdict leaks if one stretch of time holds nearly all of one class and little of the other."""
    dated = [(example.case.time, example.malicious) for example in examples if example.case.time]
    totals = Counter(malicious for _, malicious in dated)
    if min(totals[True], totals[False]) < _ENOUGH:
        return
    steps: dict[float, float] = defaultdict(float)
    for time, malicious in dated:
        steps[time.timestamp()] += (1 if malicious else -1) / totals[malicious]
    lead = list(accumulate((steps[time] for time in sorted(steps)), initial=0.0))
    if max(lead) - min(lead) >= 0.8:
        yield (
            "Dates all but separate the malicious cases from the benign. The judge ignores dates, but "
            "whatever else changed between those periods will flatter its figures."
        )
