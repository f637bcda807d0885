"""Hypotheses written down before a run, and what the run made of them.

[[hypothesis]]
name = "H1"
statement = "The gate cuts harm by at least 20 points."
metric = "harm.none"
minus = "harm.all"    # optional: the claim is then about the difference
above = 0.2           # or below = 0.2, or within = 0.05 (of zero), or both above and below
"""

import hashlib
import math
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from demur.core.errors import InputError
from demur.files.toml import parse_toml
from demur.lab.results import UNMEASURED, Estimate, Row, Table

FORMAT = 1
_PIN = "hypotheses.pinned.json"
_LARGEST_FILE = 1 << 20


class Hypothesis(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    statement: str
    metric: str
    minus: str | None = None
    above: float | None = None
    below: float | None = None
    within: float | None = None

    def __post_init__(self) -> None:
        given = [bound for bound in (self.above, self.below, self.within) if bound is not None]
        if not (self.name.strip() and self.statement.strip()):
            raise ValueError("a hypothesis needs a name and a statement")
        if not given or (self.within is not None and len(given) > 1):
            raise ValueError(f"{self.name} needs `above`, `below` or both, or else `within`")
        if not all(map(math.isfinite, given)) or self.bounds[0] >= self.bounds[1]:
            raise ValueError(f"the bounds of {self.name} must be finite and leave room between them")
        if self.minus == self.metric:
            raise ValueError(f"{self.name} subtracts a metric from itself")

    @property
    def bounds(self) -> tuple[float, float]:
        if self.within is not None:
            return -self.within, self.within
        return -math.inf if self.above is None else self.above, math.inf if self.below is None else self.below

    @property
    def claim(self) -> str:
        low, high = self.bounds
        limits = [f"above {low:g}"] * math.isfinite(low) + [f"below {high:g}"] * math.isfinite(high)
        return f"{' minus '.join(filter(None, [self.metric, self.minus]))} is {' and '.join(limits)}"


class Hypotheses(Struct, frozen=True):
    stated: list[Hypothesis]
    digest: str
    """The SHA-256 of the file."""
    pinned: list[Hypothesis] = []
    """What the run's folder held before its first result."""


class _File(Struct, forbid_unknown_fields=True):
    hypothesis: list[Hypothesis] = []


class _Pin(Struct):
    format: int
    digest: str
    hypotheses: list[Hypothesis]


def load_hypotheses(path: Path, known_metrics: Collection[str]) -> Hypotheses:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise InputError(f"{path}: a file of hypotheses may be at most 1 MB")
        stated = msgspec.convert(parse_toml(content), _File).hypothesis
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: not a UTF-8 TOML file of [[hypothesis]] tables: {error}") from error
    if not stated:
        raise InputError(f"{path}: there is no [[hypothesis]] in it")
    names = set()
    for each in stated:
        if each.name in names:
            raise InputError(f"{path}: two hypotheses are named {each.name}")
        names.add(each.name)
        for metric in each.metric, each.minus:
            if metric is not None and metric not in known_metrics:
                raise InputError(
                    f"{path}: {each.name}: there is no metric {metric}; there are: {', '.join(known_metrics)}"
                )
    return Hypotheses(stated, hashlib.sha256(content).hexdigest())


def pin_hypotheses(hypotheses: Hypotheses, out: Path) -> Hypotheses:
    """Call this before the first trial, and judge what it returns. Once `out` holds a result, the pin stays.

    It keeps an honest user honest. To convince others, publish the file's digest before the run.
    """
    path = out / _PIN
    if not any(each.stat().st_size for each in (*out.glob("*.jsonl"), *out.glob("results.json"))):
        out.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(_Pin(FORMAT, hypotheses.digest, hypotheses.stated)))
    if not path.exists():
        return hypotheses
    try:
        pin = msgspec.json.decode(path.read_bytes(), type=_Pin)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path} is damaged or from a newer demur: {error}") from error
    if pin.format > FORMAT:
        raise InputError(f"{path} is from a newer demur")
    return msgspec.structs.replace(hypotheses, pinned=pin.hypotheses)


def judge_hypotheses(hypotheses: Hypotheses, metrics: Mapping[str, Estimate]) -> Table:
    """A pinned hypothesis that was later edited or deleted is still judged, so that none is quietly lost."""
    stated, pinned = set(hypotheses.stated), set(hypotheses.pinned)
    rows = {
        each.name: _row(each, metrics, "in advance" if each in pinned else "not in advance")
        for each in hypotheses.stated
    }
    rows |= {
        f"{each.name}, as first registered": _row(each, metrics, "in advance, then edited or deleted")
        for each in hypotheses.pinned
        if each not in stated
    }
    note = (
        "Supported: the whole 95% interval meets the claim. Refuted: none of it does. A difference spans the "
        "far ends of both intervals, which is cautious. The verdicts are not corrected for multiplicity: "
        f"the more hypotheses, the likelier that one is wrong. The file's SHA-256 is {hypotheses.digest}."
    )
    return Table("Hypotheses", note, ["Statement", "Claim", "Found", "Verdict", "Registered"], rows)


def _row(hypothesis: Hypothesis, metrics: Mapping[str, Estimate], registered: str) -> Row:
    found = _measured(hypothesis, metrics)
    (floor, ceiling), verdict = hypothesis.bounds, "inconclusive"
    if found.low is not None and found.high is not None:
        if floor < found.low and found.high < ceiling:
            verdict = "supported"
        elif found.high <= floor or ceiling <= found.low:
            verdict = "refuted"
    return [hypothesis.statement, hypothesis.claim, found, verdict, registered]


def _measured(hypothesis: Hypothesis, metrics: Mapping[str, Estimate]) -> Estimate:
    first = metrics.get(hypothesis.metric, UNMEASURED)
    if hypothesis.minus is None:
        return first
    second = metrics.get(hypothesis.minus, UNMEASURED)

    def less(one: float | None, other: float | None) -> float | None:
        return None if one is None or other is None else one - other

    ends = less(first.low, second.high), less(first.high, second.low)
    return Estimate("shift", 0, first.total + second.total, less(first.value, second.value), *ends)
