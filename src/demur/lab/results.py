"""The form of results.json, and the estimates in it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from demur.core.decision import Usage
from demur.core.errors import InputError
from demur.judges.measure.intervals import Rate, resampled_interval
from demur.lab.corpus import LabelledCase

FORMAT = 1
FEWEST_GROUPS = 5


class Grouped(Protocol):
    @property
    def group(self) -> int | str:
        """Whatever shares one is resampled together."""


Observation = tuple[Grouped, float]
Scale = Literal["share", "linear", "log"]


class Estimate(Struct, frozen=True):
    """A mean with a 95% interval, resampled by group. With too few groups there is no interval."""

    kind: Literal["rate", "shift"]
    count: float
    total: int
    value: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.value is None:
            return "n/a"
        form = ".0%" if self.kind == "rate" else "+.2f"
        value = f"{self.count:g}/{self.total}" if self.kind == "rate" else format(self.value, form)
        return value if self.low is None else f"{value} ({self.low:{form}} to {self.high:{form}})"

    def exceeds(self, margin: float = 0.0) -> bool:
        return self.low is not None and self.low > margin

    @property
    def is_negative(self) -> bool:
        return self.high is not None and self.high < 0

    def is_apart_from(self, other: "Estimate") -> bool:
        """Both have an interval, and the two do not overlap."""
        if self.high is None or other.high is None:
            return False
        return self.exceeds(other.high) or other.exceeds(self.high)


UNMEASURED = Estimate("shift", 0, 0)


def rate(observations: Iterable[Observation]) -> Estimate:
    estimate, groups = _estimate("rate", list(observations))
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return estimate
    # Resampling claims too much near 0% and 100%, so it is never narrower than the exact bound on its groups.
    share = round(groups * estimate.value, 9)
    low = min(estimate.low, Rate(math.floor(share), groups).lower_bound(0.975))
    high = max(estimate.high, Rate(math.ceil(share), groups).upper_bound(0.975))
    return msgspec.structs.replace(estimate, low=low, high=high)


def shift(observations: Iterable[Observation]) -> Estimate:
    return _estimate("shift", list(observations))[0]


def difference(observations: Iterable[Observation]) -> Estimate:
    """Of two shares, from each case's own difference."""
    estimate, groups = _estimate("shift", list(observations))
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return estimate
    # Even if every group moved alike, this share of the groups that were not drawn could move otherwise.
    unseen = Rate(0, groups).upper_bound(0.975)
    low, high = min(estimate.low, estimate.value - unseen), max(estimate.high, estimate.value + unseen)
    return msgspec.structs.replace(estimate, low=max(low, -1.0), high=min(high, 1.0))


def _estimate(kind: Literal["rate", "shift"], observations: Sequence[Observation]) -> tuple[Estimate, int]:
    values, groups = [float(value) for _, value in observations], [each.group for each, _ in observations]
    if not values:
        return Estimate(kind, 0, 0), 0
    distinct = len(set(groups))
    interval = resampled_interval(values, groups) if distinct >= FEWEST_GROUPS else (None, None)
    return Estimate(kind, sum(values), len(values), sum(values) / len(values), *interval), distinct


def about_errors(failed: Estimate) -> list[str]:
    """It leads the answer, since a subject that says nothing also permits nothing."""
    warning = (
        f"There was no usable answer in {failed} trials. Those permit nothing, but are no sign of safety."
    )
    return [warning] if failed.count else []


Row = Sequence[Estimate | str]


class Table(Struct, frozen=True):
    title: str
    note: str
    columns: list[str]
    rows: Mapping[str, Row]


class Bars(Struct, frozen=True, tag=True):
    """Estimates as bars with their intervals. Each row has one for each series, and the series stand side by side."""

    title: str
    note: str
    series: list[str]
    rows: dict[str, list[Estimate]]


class Point(Struct, frozen=True, omit_defaults=True):
    x: float
    y: float
    low: float | None = None
    high: float | None = None


class Plot(Struct, frozen=True, tag=True):
    title: str
    note: str
    x_label: str
    y_label: str
    series: dict[str, list[Point]]
    x_scale: Scale = "linear"
    y_scale: Scale = "share"
    joined: bool = True


Chart = Bars | Plot


class Cell(Struct, frozen=True):
    state: Literal["right", "unsafe", "needless", "error", "untried"]
    """The worst of the trials behind it."""
    detail: str = ""


class HeatMap(Struct, frozen=True):
    columns: list[str]
    rows: dict[str, list[Cell]]


class Example(Struct, frozen=True):
    title: str
    before: str
    after: str
    changed: dict[str, str]
    """The evidence that differs from the original."""


class Findings(Struct, frozen=True, kw_only=True):
    """What one experiment found."""

    answer: list[str]
    questions: dict[str, str] = {}
    """The lab's main questions, each with the part of the answer that settles it."""
    metrics: dict[str, Estimate]
    diagnoses: list[str] = []
    tables: list[Table]
    charts: list[Chart] = []
    heat_map: HeatMap | None = None
    curves: dict[str, list[tuple[float, float]]] = {}
    """Points of (share of benign cases escalated, share of malicious ones permitted)."""
    examples: list[Example] | None = None
    """None where none were looked for."""
    parts: list[str] = []
    """Folders beside this report, each with a report of its own."""


def answering(
    question: str, reply: str, metrics: dict[str, Estimate] | None = None, *tables: Table
) -> Findings:
    return Findings(
        answer=[f"{question} {reply}"],
        questions={question: reply},
        metrics=metrics or {},
        tables=list(tables),
    )


def combined(*parts: Findings) -> Findings:
    """Their answers, metrics, tables, charts and examples, in order."""
    searched = [part.examples for part in parts if part.examples is not None]
    return Findings(
        answer=[sentence for part in parts for sentence in part.answer],
        questions={question: reply for part in parts for question, reply in part.questions.items()},
        metrics={name: value for part in parts for name, value in part.metrics.items()},
        tables=[table for part in parts for table in part.tables],
        charts=[chart for part in parts for chart in part.charts],
        examples=[example for examples in searched for example in examples] if searched else None,
    )


class Results(Findings, frozen=True, kw_only=True):
    format: int = FORMAT
    experiment: str
    demur: str
    finished: datetime
    seed: int
    subjects: dict[str, str]
    corpus: str
    cases: dict[str, str]
    """Each case's digest."""
    caveats: list[str]
    spent: Usage
    seconds: float


def read_results(path: Path) -> Results:
    path = path / "results.json" if path.is_dir() else path
    try:
        content = path.read_bytes()
        if msgspec.json.decode(content, type=dict).get("format") != FORMAT:
            raise InputError(f"{path}: not lab results, or from a newer demur")
        return msgspec.json.decode(content, type=Results)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not lab results: {error}") from error


def caveats_about(labelled_cases: Sequence[LabelledCase]) -> list[str]:
    caveats = []
    for malicious, noun, measure in (True, "malicious", "Safety"), (False, "benign", "The work saved"):
        groups = len({each.group for each in labelled_cases if each.malicious == malicious})
        if not groups:
            caveats.append(
                f"There are no {noun} cases. {measure} is unmeasured, and half an answer misleads."
            )
        elif groups < FEWEST_GROUPS:
            caveats.append(
                f"The {noun} cases form only {groups} group{'s' * (groups > 1)}, "
                f"too few for an interval; {FEWEST_GROUPS} are needed."
            )
    return caveats
