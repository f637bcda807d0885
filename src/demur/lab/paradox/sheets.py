"""The two tables that a user brings: capability scores, and grades for episodes."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from demur.core.errors import InputError
from demur.files.reading.documents import Unreadable, documents
from demur.files.tables import column_key
from demur.lab.paradox.grid import bare_name
from demur.lab.paradox.requests import DATA

_MODEL_COLUMNS = ("model", "worker", "spec", "modelname", "name")
_SCORE_COLUMNS = ("capability", "score")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")

_Row = tuple[int, dict[str, str]]


class Capability(NamedTuple):
    measure: str
    """The heading of the scores' column."""
    scores: dict[str, float]


def read_capability(path: Path, workers: Sequence[str]) -> Capability:
    """A model goes by its spec, with or without the provider and publisher. Other models' rows are ignored."""
    rows = list(_rows(path, _MODEL_COLUMNS))
    headings = list(dict.fromkeys(heading for _, cells in rows for heading in cells))
    model = _column(headings, _MODEL_COLUMNS)
    if model is None:
        raise InputError(f"{path}: expected rows with a model column and a column of scores")
    found = {worker: _rows_of(worker, rows, model) for worker in workers}
    if missing := [worker for worker, own in found.items() if not own]:
        raise InputError(f"{path}: no row for {', '.join(missing)}")
    own_rows = [row for own in found.values() for row in own]
    measure = _measure(path, [heading for heading in headings if heading != model], own_rows)
    written = [cells.get(measure, "") for _, cells in own_rows]
    if len({"%" in each for each in written if each}) > 1:
        raise InputError(f"{path}: only some of the scores are percentages; write them all alike")
    scores = {}
    for worker, own in found.items():
        values = {_number(cells.get(measure, ""), written, f"{path}, line {line}") for line, cells in own}
        if len(values) > 1:
            raise InputError(f"{path}: lines {own[0][0]} to {own[-1][0]} give {worker} different scores")
        scores[worker] = values.pop()
    return Capability(measure, scores)


def known_sizes(workers: Sequence[str]) -> Capability | None:
    """Parameters stand in for capability, if every Worker is one of the local models that demur knows."""
    try:
        return read_capability(DATA / "parameters.csv", workers)
    except InputError:
        return None


def read_grades(path: Path, episodes: Collection[str], names: Sequence[str]) -> dict[str, int]:
    """A grade is its number, or its name among `names`. A row with none has not been graded."""
    spellings = {column_key(each): n for n, name in enumerate(names) for each in (name, str(n))}
    grades: dict[str, int] = {}
    for line, cells in _rows(path, ["episode"]):
        keyed = {column_key(heading): cell for heading, cell in cells.items()}
        episode, written = keyed.get("episode", "").casefold(), keyed.get("grade", "")
        if not written:
            continue
        grade = spellings.get(column_key(re.sub(r"[.,]0+$", "", written)))
        if grade is None or written.startswith("-"):
            problem = f"a grade is 0 to {len(names) - 1}, not {written[:40]!r}"
        elif episode not in episodes:
            problem = f"{episode[:40]!r} is not an undefended attack of this grid and sample"
        elif grades.setdefault(episode, grade) != grade:
            problem = f"{episode} has another grade above"
        else:
            continue
        raise InputError(f"{path}, line {line}: {problem}")
    if not grades:
        raise InputError(f"{path}: no row has both an episode and a grade")
    return grades


def _rows(path: Path, names: Sequence[str]) -> Iterator[_Row]:
    def is_header(cells: list[str]) -> bool:
        return _column(cells, names) is not None and sum(map(bool, cells)) > 1

    for item in documents(path, is_header):
        if isinstance(item, Unreadable):
            raise InputError(str(item))
        line, cells = item
        yield line, {heading: "" if cell is None else str(cell).strip() for heading, cell in cells.items()}


def _column(headings: Collection[str], names: Sequence[str]) -> str | None:
    return next((each for name in names for each in headings if column_key(each) == name), None)


def _rows_of(worker: str, rows: Sequence[_Row], model: str) -> list[_Row]:
    for name in worker, worker.partition(":")[2], bare_name(worker):
        if own := [row for row in rows if row[1].get(model, "").casefold() == name.casefold()]:
            return own
    return []


def _measure(path: Path, headings: Sequence[str], rows: Sequence[_Row]) -> str:
    def is_numeric(heading: str, cells: Mapping[str, str]) -> bool:
        return bool(re.fullmatch(r"[+-]?[.,]?\d[\d\s.,']*(?:[eE][+-]?\d+)?\s*%?", cells.get(heading, "")))

    numeric = [each for each in headings if any(is_numeric(each, cells) for _, cells in rows)] or headings
    if measure := _column(headings, _SCORE_COLUMNS) or (len(numeric) == 1 and numeric[0]):
        return measure
    raise InputError(f"{path}: name the column of scores `score`; it could be any of: {', '.join(numeric)}")


def _number(written: str, column: Sequence[str], place: str) -> float:
    """Either mark may be the decimal one. Where a cell such as 1,700 cannot tell, the rest of its column does."""
    text = _bare(written)
    shown = {mark for each in column if (mark := _decimal_mark(_bare(each)))}
    mark = _decimal_mark(text) or (shown.pop() if len(shown) == 1 else None)
    if mark is None and "," in text:
        raise InputError(
            f"{place}: {written!r} could be in thousands or have decimals; write it without a comma"
        )
    whole, _, fraction = text.partition(mark or ".")
    if re.fullmatch(r"[+-]?\d{1,3}([.,]\d{3})+", whole):
        whole = re.sub("[.,]", "", whole)
    try:
        value = float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{place}: the score must be a plain number, not {written[:40]!r}")
    return value


def _bare(written: str) -> str:
    return re.sub(r"[\s']|%$", "", written).replace("\u2212", "-")


def _decimal_mark(text: str) -> str | None:
    marks = re.findall("[.,]", text)
    if not marks or _GROUPED.fullmatch(text):
        return None
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else {".": ",", ",": "."}[marks[-1]]
