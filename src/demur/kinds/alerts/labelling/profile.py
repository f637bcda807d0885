"""What a group's members share, and where they differ."""

from collections import Counter, defaultdict
from typing import NamedTuple

from demur.core.case import Case, Origin
from demur.judges.pattern import masked_evidence
from demur.kinds.alerts.labelling.groups import Group
from demur.kinds.alerts.labelling.survey import Survey

_SAMPLES = 3
_LONGEST_VALUE = 2000


class GroupProfile(NamedTuple):
    actors: Counter[str]
    targets: Counter[str]
    shared: dict[str, str]
    """Untrusted fields first, since the rule already implies most system ones."""
    varying: dict[str, Counter[str]]
    """Each value, less the words that all have."""
    samples: list[Case]


def profile(group: Group, survey: Survey) -> GroupProfile:
    actors, targets = Counter[str](), Counter[str]()
    values = defaultdict[tuple[bool, str], Counter[str]](Counter)
    for variant in group.variants:
        case = survey.example(variant)
        for names, parties in (actors, case.actors), (targets, case.targets):
            for party in parties:
                names["/".join(party.names)] += variant.count
        for path, value, origin in masked_evidence(case):
            values[origin is Origin.SYSTEM, path][value[:_LONGEST_VALUE]] += variant.count
    ordered = [(path, seen) for (_, path), seen in sorted(values.items(), key=lambda entry: entry[0][0])]
    return GroupProfile(
        actors,
        targets,
        shared={path: next(iter(seen)) for path, seen in ordered if len(seen) == 1},
        varying={path: _differences(seen) for path, seen in ordered if len(seen) > 1},
        samples=[survey.example(variant) for variant in group.varied(_SAMPLES)],
    )


def _differences(values: Counter[str]) -> Counter[str]:
    common = set(next(iter(values)).split())
    for value in values:
        common.intersection_update(value.split())
    differences = Counter[str]()
    for value, count in values.items():
        rest = " ".join(word for word in value.split() if word not in common)
        differences[rest.rstrip(",") or "(nothing more)"] += count
    return differences


def gist(case: Case) -> str:
    """The case's masked untrusted text, longest first, without what a longer value already says."""
    values = [value for _, value, origin in masked_evidence(case) if origin is Origin.UNTRUSTED]
    kept: list[str] = []
    for value in sorted(values, key=len, reverse=True)[:20]:
        if value != case.title and not any(value in longer for longer in kept):
            kept.append(value)
    # Addresses and names say more than a fingerprint does, so phrases go first and bare strings after.
    phrases = [value for value in kept if " " in value]
    return " | ".join(phrases + [value for value in reversed(kept) if " " not in value])
