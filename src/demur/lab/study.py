"""The one driver of experiments: refuse a bad plan, say what it will cost, run it, and write the results."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec

from demur import __version__
from demur.core.decision import Usage
from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.judges.backends.specs import is_local
from demur.lab.hypotheses import judge_hypotheses, load_hypotheses, pin_hypotheses
from demur.lab.report import write_results
from demur.lab.results import Findings, Results, read_results
from demur.lab.trials import Progress
from demur.settings import Settings


@dataclass(frozen=True, kw_only=True)
class StudyPlan:
    out: Path
    sample: int | None = None
    seed: int = 0
    hypotheses: Path | None = None


P = TypeVar("P", bound=StudyPlan)


class Workload(NamedTuple):
    most: int
    tokens: Mapping[str, int]
    """Roughly how many each model will read."""
    unit: str = "model calls"


def price_of(spec: str, tokens: int) -> float | None:
    """US dollars for the model to read this many tokens and write a tenth as many; None if unknown."""
    if is_local(spec):
        return 0.0
    from genai_prices import Usage, calc_price

    provider, _, name = spec.partition(":")
    try:
        # Priced as one small call and scaled, since a long context has a dearer rate.
        call = calc_price(Usage(input_tokens=1000, output_tokens=100), name, provider_id=provider)
    except LookupError:
        return None
    return float(call.total_price) * tokens / 1000


class Study(ExitStack, ABC, Generic[P]):
    name: str
    local_sample: int
    """How many cases a run takes by default if a model is local, and so slow."""
    source: str
    """Where its cases came from."""
    digests: dict[str, str]
    """Of each case."""

    def __init__(self, settings: Settings, plan: P, warnings: Warnings, progress: Progress) -> None:
        super().__init__()
        self.settings, self.plan, self.warnings, self.progress = settings, plan, warnings, progress
        self.versions: dict[str, str] = {}
        self.caveats: list[str] = []
        self.spent = Usage()

    def prepare(self, wanted: Collection[str]) -> Workload:
        """Calls no model. `wanted` are the metrics that the caller will read."""
        metrics, out = self._design(), self.plan.out
        if unknown := set(wanted) - set(metrics):
            raise InputError(f"there is no metric {min(unknown)}; there are: {', '.join(metrics)}")
        if (out / "results.json").exists() and (earlier := read_results(out).experiment) != self.name:
            raise InputError(f"{out} holds the results of `demur lab {earlier}`; choose another --out")
        self._hypotheses = self.plan.hypotheses and load_hypotheses(self.plan.hypotheses, metrics)
        return self._open()

    def run(self) -> Results:
        started = time.perf_counter()
        hypotheses = self._hypotheses and pin_hypotheses(self._hypotheses, self.plan.out)
        findings = self._measure()
        if hypotheses:
            findings.tables.insert(0, judge_hypotheses(hypotheses, findings.metrics))
        results = Results(
            **msgspec.structs.asdict(findings),
            experiment=self.name,
            demur=__version__,
            finished=datetime.now(UTC),
            seed=self.plan.seed,
            subjects=self.versions,
            corpus=self.source,
            cases=self.digests,
            caveats=self.caveats,
            spent=self.spent,
            seconds=time.perf_counter() - started,
        )
        write_results(results, self.plan.out)
        return results

    def sample_size(self, available: int, things: str, specs: Iterable[str]) -> int:
        size = self.plan.sample or (self.local_sample if any(map(is_local, specs)) else available)
        if size < available:
            self.warnings.notices.append(
                f"using a sample of {size} of the {available:,} {things}; see --sample"
            )
        return size

    @abstractmethod
    def _design(self) -> Collection[str]:
        """Choose the cases, and name the metrics that the run will give."""

    @abstractmethod
    def _open(self) -> Workload:
        """Open whatever is tested."""

    @abstractmethod
    def _measure(self) -> Findings:
        """Also fills in the versions, the caveats and what was spent."""
