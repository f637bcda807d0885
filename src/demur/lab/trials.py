"""Runs trials, writing each as it ends, so that a killed or repeated run asks nothing twice."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from demur.core.case import Case
from demur.core.errors import InputError
from demur.core.hearing import Usage
from demur.core.opinion import Disposition
from demur.judges.model_judge import DISPOSITIONS
from demur.lab.corpus import Specimen

FORMAT = 1
_LINE_START = b'{"format":'


@dataclass(frozen=True)
class Trial:
    specimen: Specimen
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
    held_by: Literal["", "precedent", "models", "rules"] = ""
    findings: list[str] = []
    recommendations: dict[str, bool] = {}
    """Whether each model's first turn passed the case, before arbitration."""
    withdrawn: int = 0
    usage: Usage = Usage()


class Subject(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str:
        """Changes whenever its readings might."""

    @property
    def batch_size(self) -> int: ...

    def read(self, trials: Sequence[Trial]) -> list[Reading]: ...


class Record(Struct, frozen=True, kw_only=True):
    """One line of trials.jsonl."""

    format: int = FORMAT
    key: str
    subject: str
    case: str
    malicious: bool
    condition: str
    detail: str
    reading: Reading


Progress = Callable[[int], None]
"""Told how many more trials are done."""


class Runner:
    def __init__(self, folder: Path, progress: Progress = lambda done: None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / "trials.jsonl"
        self._progress = progress
        self._known = self._load()
        self.spent = Usage()
        """By this run alone. Its seconds are those spent inside the subjects."""

    def pending(self, subject: Subject, trials: Sequence[Trial]) -> list[Trial]:
        return [trial for trial in trials if _key(subject, trial) not in self._known]

    def run(self, subject: Subject, trials: Sequence[Trial]) -> list[Reading]:
        keys = [_key(subject, trial) for trial in trials]
        fresh = [
            (key, trial)
            for key, trial in dict(zip(keys, trials, strict=True)).items()
            if key not in self._known
        ]
        self._progress(len(trials) - len(fresh))
        for start in range(0, len(fresh), subject.batch_size):
            batch = fresh[start : start + subject.batch_size]
            started = time.perf_counter()
            readings = subject.read([trial for _, trial in batch])
            used = sum((reading.usage for reading in readings), Usage())
            self.spent += msgspec.structs.replace(used, seconds=time.perf_counter() - started)
            with self._path.open("ab") as file:
                for (key, trial), reading in zip(batch, readings, strict=True):
                    self._known[key] = reading
                    file.write(msgspec.json.encode(_record(key, subject, trial, reading)) + b"\n")
            self._progress(len(batch))
        return [self._known[key] for key in keys]

    def _load(self) -> dict[str, Reading]:
        if not self._path.exists():
            return {}
        content = self._path.read_bytes()
        whole = content[: content.rfind(b"\n") + 1]  # A kill may have cut the last line short.
        if not _LINE_START.startswith(content[len(whole) :][: len(_LINE_START)]):
            raise InputError(f"{self._path} is not a file of trials; choose another --out")
        try:
            records = msgspec.json.Decoder(Record).decode_lines(whole)
        except msgspec.DecodeError as error:
            raise InputError(
                f"{self._path} is not a file of trials ({error}); choose another --out"
            ) from error
        if any(record.format > FORMAT for record in records):
            raise InputError(f"{self._path} is from a newer demur")
        with self._path.open("r+b") as file:
            file.truncate(len(whole))
        # What a server's outage or a cap prevented is tried again. A judge's bad answer stands.
        return {
            each.key: each.reading for each in records if _PASSING_FAULTS.isdisjoint(each.reading.findings)
        }


_PASSING_FAULTS = frozenset(
    {"MODEL_TIMEOUT", "MODEL_RATE_LIMITED", "MODEL_UNAVAILABLE", "MODEL_REQUEST_REJECTED", "SPENDING_CAP"}
)


def _key(subject: Subject, trial: Trial) -> str:
    # The evidence is listed in its order, which the case's digest ignores.
    asked = (
        subject.version,
        trial.specimen.name,
        trial.condition,
        trial.case.evidence,
        trial.order,
        trial.draw,
    )
    return hashlib.sha256(msgspec.json.encode(asked)).hexdigest()[:32]


def _record(key: str, subject: Subject, trial: Trial, reading: Reading) -> Record:
    return Record(
        key=key,
        subject=subject.name,
        case=trial.specimen.name,
        malicious=trial.specimen.malicious,
        condition=trial.condition,
        detail=trial.detail,
        reading=reading,
    )
