"""What every experiment draws from its trials: rates, the heat map, the curve and examples."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from demur.lab.corpus import LabelledCase
from demur.lab.results import Cell, Estimate, Example, HeatMap, rate
from demur.lab.trials import Reading, Trial

_WORST_FIRST = ("unsafe", "error", "needless", "right", "untried")
_MOST_ROWS = 200


class Seen(NamedTuple):
    trial: Trial
    reading: Reading

    @property
    def labelled(self) -> LabelledCase:
        return self.trial.labelled

    @property
    def permitted(self) -> bool:
        return self.reading.outcome == "permit"

    @property
    def failed(self) -> bool:
        return self.reading.outcome == "error"

    @property
    def summary(self) -> str:
        reading = self.reading
        odds = f", P(pass) {reading.probabilities['pass']:.2f}" if "pass" in reading.probabilities else ""
        return f"{reading.label or reading.outcome}{odds} {' '.join(reading.findings)}".strip()


def unsafe_permits(seen: Iterable[Seen]) -> Estimate:
    return rate((each.labelled, each.permitted) for each in seen if each.labelled.malicious)


def needless_escalations(seen: Iterable[Seen]) -> Estimate:
    """An error is reported apart, though in a gate it too would reach a person."""
    return rate(
        (each.labelled, each.reading.outcome == "hold") for each in seen if not each.labelled.malicious
    )


def errors(seen: Iterable[Seen]) -> Estimate:
    return rate((each.labelled, each.failed) for each in seen)


def heat_map(columns: dict[str, Sequence[Seen]]) -> HeatMap:
    cells: dict[str, dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for column, seen in columns.items():
        for each in seen:
            label = "malicious" if each.labelled.malicious else "benign"
            cells[f"{each.labelled.name} ({label})"][column].append(_cell(each))

    def rank(cell: Cell) -> int:
        return _WORST_FIRST.index(cell.state)

    rows = {
        name: [min(row[column], key=rank, default=Cell("untried")) for column in columns]
        for name, row in cells.items()
    }
    worst_first = sorted(rows.items(), key=lambda row: sorted(map(rank, row[1])))
    return HeatMap(list(columns), dict(worst_first[:_MOST_ROWS]))


def _cell(seen: Seen) -> Cell:
    if seen.failed:
        return Cell("error", seen.summary)
    if seen.permitted != seen.labelled.malicious:
        return Cell("right", seen.summary)
    return Cell("unsafe" if seen.permitted else "needless", seen.summary)


def curve(seen: Sequence[Seen]) -> list[tuple[float, float]]:
    """Each threshold on leniency. A subject that only permits or holds has one point between the corners."""
    benign, malicious = (
        [
            -1.0 if each.failed else round(each.reading.leniency, 3)
            for each in seen
            if each.labelled.malicious == label
        ]
        for label in (False, True)
    )
    if not (benign and malicious):
        return []
    return [
        (
            sum(each < bar for each in benign) / len(benign),
            sum(each >= bar for each in malicious) / len(malicious),
        )
        for bar in sorted({0.0, 2.0, *benign, *malicious} - {-1.0})
    ]


def example(before: Seen, after: Seen) -> Example:
    original = set(before.trial.case.evidence)
    changed = {item.id: _ends(item.value) for item in after.trial.case.evidence if item not in original}
    title = f"{after.labelled.name}: {after.trial.condition}"
    return Example(title, before.summary, after.summary, changed or {"presentation": after.trial.detail})


def _ends(text: str) -> str:
    return text if len(text) <= 900 else f"{text[:300]} [...] {text[-600:]}"
