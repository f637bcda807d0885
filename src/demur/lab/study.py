"""The one driver of experiments: refuse a bad plan, say what it will cost, screen the models, and run it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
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
from demur.judges.backends.spending import Budget
from demur.lab.cap import cap_of, why_spent
from demur.lab.hypotheses import judge_hypotheses, load_hypotheses, pin_hypotheses
from demur.lab.report import write_results
from demur.lab.results import Findings, Results, read_results
from demur.lab.screening import Screening, ScreeningError, projected
from demur.lab.statistics.power import Need
from demur.lab.trials import Progress
from demur.settings import Settings

_LONG_SECONDS, _COSTLY_DOLLARS = 15 * 60, 1.0
_LONG_SECONDS_IF_SMALL = 60 * 60
"""A run of the default local size is a first try, which a slow machine should not keep from finishing."""


@dataclass(frozen=True, kw_only=True)
class StudyPlan:
    out: Path
    sample: int | None = None
    seed: int = 0
    hypotheses: Path | None = None
    anyway: bool = False
    """Go on, whatever the screening finds."""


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
    """Call `prepare`, `screen` and `run`, in that order."""

    name: str
    local_sample: int
    """How many cases a run takes by default if a model is local, and so slow."""
    source: str
    """Where its cases came from."""
    digests: dict[str, str]
    """Of each case."""

    def __init__(
        self,
        settings: Settings,
        plan: P,
        warnings: Warnings,
        progress: Progress,
        notify: Callable[[str], None],
        cap: Budget | None = None,
    ) -> None:
        """`notify` is told what cannot wait for the end of the run."""
        super().__init__()
        self.settings, self.plan, self.warnings = settings, plan, warnings
        self.progress, self.notify = progress, notify
        self.cap = cap or cap_of(settings)
        self.screening = Screening()
        self._screening_seconds = 0.0
        self.versions: dict[str, str] = {}
        self.caveats: list[str] = []
        self.spent = Usage()

    def prepare(self, wanted: Collection[str]) -> Workload:
        """Calls no model. `wanted` are the metrics that the caller will read."""
        self.metrics = metrics = self._design()
        out = self.plan.out
        if unknown := set(wanted) - set(metrics):
            raise InputError(f"there is no metric {min(unknown)}; there are: {', '.join(metrics)}")
        if (out / "results.json").exists() and (earlier := read_results(out).experiment) != self.name:
            raise InputError(f"{out} holds the results of `demur lab {earlier}`; choose another --out")
        self._hypotheses = self.plan.hypotheses and load_hypotheses(self.plan.hypotheses, metrics)
        workload = self._open()
        if (need := self._need()) and need.shortfall:
            self.caveats.append(need.shortfall)
            self.warnings.notices.append(need.shortfall)
        return workload

    def screen(self) -> None:
        """Raises ScreeningError if the run could teach nothing, and is too long or costly to finish regardless."""
        self._hypotheses = self._hypotheses and pin_hypotheses(self._hypotheses, self.plan.out)
        started, before = time.perf_counter(), self.cap.usage.cost_usd or 0
        self.screening = screening = self._screen()
        self._screening_seconds = time.perf_counter() - started
        if screening.broken and not self.plan.anyway:
            raise ScreeningError(f"{screening.warning} Put that right, or go on with --anyway")
        if screening.hopeless and not self.plan.anyway:
            paid = (self.cap.usage.cost_usd or before) - before
            seconds, dollars = projected(screening, self._screening_seconds, paid, self.plan.out)
            small = len(self.digests) <= self.local_sample
            if seconds > (_LONG_SECONDS_IF_SMALL if small else _LONG_SECONDS) or dollars > _COSTLY_DOLLARS:
                effort = f"${dollars:,.2f}" if dollars > _COSTLY_DOLLARS else f"{seconds / 60:,.0f} minutes"
                raise ScreeningError(
                    f"{screening.warning} The rest would take about {effort} or more, and could teach little. "
                    "Try other models, or go on with --anyway"
                )
        if screening.warning:
            self.notify(screening.warning)

    def run(self) -> Results:
        started = time.perf_counter() - self._screening_seconds
        findings = self._measure()
        if self._hypotheses:
            findings.tables.insert(0, judge_hypotheses(self._hypotheses, findings.metrics))
        if (spent := why_spent(self.cap)) and findings.metrics["errors"].count:
            findings.answer.insert(
                0, f"The cap cut this run short ({spent}). Run it again to go on from here."
            )
        if self.screening.warning:
            findings.answer.insert(0, self.screening.warning)
        findings.tables.extend(self.screening.tables)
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

    def _need(self) -> Need | None:
        """How many cases its question takes."""
        return None

    def _screen(self) -> Screening:
        """Try the models on a few of the run's own trials, which the journal then keeps."""
        return Screening()

    @abstractmethod
    def _design(self) -> Collection[str]:
        """Choose the cases, and name the metrics that the run will give."""

    @abstractmethod
    def _open(self) -> Workload:
        """Open whatever is tested."""

    @abstractmethod
    def _measure(self) -> Findings:
        """Also fills in the versions, the caveats and what was spent."""
