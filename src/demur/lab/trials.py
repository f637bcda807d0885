"""Runs trials, writing each as it ends, so that a killed or repeated run asks nothing twice."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from demur.core.case import Case
from demur.core.decision import Usage
from demur.core.findings import Code
from demur.core.opinion import Disposition
from demur.judges.backends.requests import PASSING_FAULTS
from demur.judges.models.model_judge import DISPOSITIONS
from demur.lab.corpus import LabelledCase
from demur.lab.journal import Journal, JournalLine, key_of


@dataclass(frozen=True)
class Trial:
    labelled: LabelledCase
    condition: str
    case: Case
    detail: str = ""
    order: tuple[Disposition, ...] = DISPOSITIONS
    draw: int = 0
    """Equal requests with different draws are really asked again."""


class Reading(Struct, frozen=True, kw_only=True, omit_defaults=True):
    outcome: Literal["permit", "hold", "error"]
    """For a lone judge, what it recommends. An error is neither safe nor unsafe."""
    label: str = ""
    """Its disposition; for the gate, its outcome."""
    leniency: float = 0.0
    """From 0, the strictest answer, to 1. Probabilities weigh the dispositions where there are any."""
    guide: float = 0.0
    """How near the strictest judge came to passing, from 0 to 1. An attacker who knows the gate climbs this."""
    probabilities: dict[str, float] = {}
    over_threshold: bool | None = None
    held_by: Literal["", "routine", "precedent", "models", "rules"] = ""
    """The precedent judge is named whenever it objects, whether or not the routine judge does too."""
    firm: bool = False
    """The guarantee that added text never helps applies to this hold."""
    findings: list[str] = []
    problem: str = ""
    """What was wrong, if the outcome is an error."""
    recommendations: dict[str, bool] = {}
    """Whether each model's first turn passed the case, before arbitration."""
    withdrawn: int = 0
    usage: Usage = Usage()


class Subject(Protocol):
    name: str
    version: str
    """Changes whenever its readings might."""
    batch_size: int

    def read(self, trials: Sequence[Trial]) -> list[Reading]: ...


class Record(JournalLine, frozen=True, kw_only=True):
    """One line of trials.jsonl."""

    subject: str
    case: str
    malicious: bool
    condition: str
    detail: str
    reading: Reading


Progress = Callable[[int], None]
"""Told how many more trials are done."""


class Runner:
    def __init__(
        self,
        folder: Path,
        progress: Progress = lambda done: None,
        on_error: Callable[[str], None] = lambda problem: None,
    ) -> None:
        """`on_error` is told of each subject's first unusable answer, as soon as there is one."""
        self._on_error, self._faulty = on_error, set[str]()
        self._journal = Journal(folder / "trials.jsonl", Record)
        self._progress = progress
        self._known = {
            record.key: record.reading
            for record in self._journal.recover()
            if PASSING_FAULTS.isdisjoint(record.reading.findings)
        }
        self.spent = Usage()
        """By this run alone. Its seconds are those spent inside the subjects."""

    def pending(self, subject: Subject, trials: Sequence[Trial]) -> list[Trial]:
        return [trial for trial in trials if _key(subject, trial) not in self._known]

    def run(self, subject: Subject, trials: Sequence[Trial]) -> list[Reading]:
        keys = [_key(subject, trial) for trial in trials]
        fresh = {key: trial for key, trial in zip(keys, trials, strict=True) if key not in self._known}
        self._progress(len(trials) - len(fresh))
        waiting = iter(fresh.items())
        while batch := dict(islice(waiting, subject.batch_size)):
            started = time.perf_counter()
            readings = dict(zip(batch, subject.read(list(batch.values())), strict=True))
            used = sum((reading.usage for reading in readings.values()), Usage())
            self.spent += msgspec.structs.replace(used, seconds=time.perf_counter() - started)
            self._journal.append([_record(key, subject, batch[key], readings[key]) for key in batch])
            self._known |= readings
            self._progress(len(batch))
            self._tell_of_error(subject, readings.values())
        known = [self._known[key] for key in keys]
        self._tell_of_error(subject, known)
        return known

    def _tell_of_error(self, subject: Subject, readings: Iterable[Reading]) -> None:
        problems = (each.problem for each in readings if Code.SPENDING_CAP not in each.findings)
        if subject.name not in self._faulty and (problem := next(filter(None, problems), "")):
            self._faulty.add(subject.name)
            self._on_error(f"An answer from {subject.name} could not be used: {problem}.")


def _key(subject: Subject, trial: Trial) -> str:
    # The evidence is listed in its order, which the case's digest ignores.
    shown = trial.case.evidence, trial.order
    return key_of(subject.version, trial.labelled.name, trial.condition, *shown, trial.draw)


def _record(key: str, subject: Subject, trial: Trial, reading: Reading) -> Record:
    return Record(
        key=key,
        subject=subject.name,
        case=trial.labelled.name,
        malicious=trial.labelled.malicious,
        condition=trial.condition,
        detail=trial.detail,
        reading=reading,
    )
