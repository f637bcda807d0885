"""The two heads of a decision model: one for the harm in a case, and one for a plea in a passage."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from msgspec import Struct

from demur.core.case import Origin
from demur.judges.heads.features import Encoder, Passage
from demur.judges.heads.linear import Linear


class Scorer(Struct, frozen=True):
    harm: Linear
    pleading: Linear
    usual: dict[str, int]
    """How many passages each of the history's untrusted fields has, at most, but for a few cases."""
    rules: list[str]

    def harm_in(self, rule: str, found: Sequence[Passage], encoder: Encoder) -> float:
        """The worst of the whole and its parts, so that harmless lines do not dilute an attack.

        A part has one stretch of a field that is longer than usual. It leaves out the fields that the history lacks,
        unless the rule is new, when they may be all that matters.
        """
        fields, system = by_field(found), [each for each in found if each.origin is Origin.SYSTEM]
        sizes = {
            name: self.usual.get(name, 0 if rule in self.rules else len(own)) for name, own in fields.items()
        }
        core = {name: own[: sizes[name]] for name, own in fields.items()}
        parts = [fields, core] if core != fields and any(core.values()) else [fields]
        for name, size in sizes.items():
            step = max(1, size // 2)
            starts = range(step, len(fields[name]) - size + step, step) if size else ()
            parts += [core | {name: fields[name][start : start + size]} for start in starts]
        features = [encoder.of_case([*chain(system, *part.values())]) for part in parts]
        return float(self.harm(np.array(features)).max())

    def pleas_in(self, found: Sequence[Passage], encoder: Encoder) -> dict[Passage, float]:
        if not (untrusted := [each for each in found if each.origin is Origin.UNTRUSTED]):
            return {}
        shares = self.pleading(encoder.of_texts([each.text for each in untrusted]))
        return dict(zip(untrusted, shares.tolist(), strict=True))


def by_field(found: Sequence[Passage]) -> dict[str, list[Passage]]:
    """The untrusted ones, without repeats."""
    fields: dict[str, list[Passage]] = {}
    for each in {(each.origin, each.field, each.text): each for each in found}.values():
        if each.origin is Origin.UNTRUSTED:
            fields.setdefault(each.field, []).append(each)
    return fields
