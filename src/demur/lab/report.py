"""Writes results.json and one self-contained report.html."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from demur.lab.corpus import DATA
from demur.lab.results import Bars, Results


def write_results(results: Results, folder: Path) -> None:
    templates = Environment(
        loader=FileSystemLoader(DATA), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.globals["Axis"] = Axis
    templates.tests["bars"] = lambda chart: isinstance(chart, Bars)
    page = templates.get_template("report.html").render(results=results)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    (folder / "report.html").write_text(page, encoding="utf-8")


class Axis:
    """Round ticks that span the values, and the place of a value between two pixels."""

    def __init__(self, values: Sequence[float | None], scale: str, start: float, end: float) -> None:
        self._scale, self._start, self._end = scale, start, end
        known = [self._stretched(value) for value in values if value is not None]
        if scale == "log":
            low, high, step = min(known, default=0), max(known, default=1), 1.0
        elif scale == "share":
            low, high, step = 0, 1, 0.25
        else:
            low, high = min([0, *known]), max([0, *known])
            rough = (high - low or 1) / 5
            unit = 10 ** math.floor(math.log10(rough))
            step = next(unit * multiple for multiple in (1, 2, 5, 10) if unit * multiple >= rough)
        first = math.floor(low / step)
        self._marks = [step * each for each in range(first, max(math.ceil(high / step), first + 1) + 1)]

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values = [10**mark if self._scale == "log" else mark for mark in self._marks]
        return [
            (self.at(each), format(each, ".0%" if self._scale == "share" else ",.10g")) for each in values
        ]

    def at(self, value: float) -> float:
        along = (self._stretched(value) - self._marks[0]) / (self._marks[-1] - self._marks[0])
        return round(self._start + along * (self._end - self._start), 1)

    def _stretched(self, value: float) -> float:
        return math.log10(value) if self._scale == "log" else value
