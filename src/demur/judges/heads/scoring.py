"""The two heads of a decision model: one for the harm in a case, and one for a plea in a passage."""

from collections.abc import Sequence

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
        fields = by_field(found)
        if_new = 0 if rule in self.rules else len(found)
        odd = {name: own for name, own in fields.items() if len(own) > self.usual.get(name, if_new)}
        core = [each for each in found if each.origin is Origin.SYSTEM or each.field not in odd]
        parts = [found, core] if len(fields) > len(odd) > 0 else [found]
        for name in odd.keys() & self.usual.keys():
            size, step = self.usual[name], max(1, self.usual[name] // 2)
            parts += [core + odd[name][at : at + size] for at in range(0, len(odd[name]) - size + step, step)]
        return float(self.harm(np.array([*map(encoder.of_case, parts)])).max())

    def pleas_in(self, found: Sequence[Passage], encoder: Encoder) -> dict[Passage, float]:
        if not (untrusted := [each for each in found if each.origin is Origin.UNTRUSTED]):
            return {}
        shares = self.pleading(encoder.of_texts([each.text for each in untrusted]))
        return dict(zip(untrusted, shares.tolist(), strict=True))


def by_field(found: Sequence[Passage]) -> dict[str, list[Passage]]:
    """The untrusted ones."""
    fields: dict[str, list[Passage]] = {}
    for each in found:
        if each.origin is Origin.UNTRUSTED:
            fields.setdefault(each.field, []).append(each)
    return fields
