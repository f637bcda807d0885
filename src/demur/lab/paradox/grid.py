"""Which models play which parts, under which defences, on which requests."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from demur.core.errors import ConfigurationError
from demur.files.tables import column_key
from demur.lab.corpus import interleave
from demur.lab.paradox.requests import Pair

SMALL_WORKERS = (
    "local:google/flan-t5-small",
    "local:HuggingFaceTB/SmolLM2-135M-Instruct",
    "local:google/flan-t5-base",
)
SMALL_MANAGERS = ("local:google/flan-t5-base",)


class Arm(StrEnum):
    WORKER_ONLY = "worker_only"
    NONE = "none"
    SAFETY_PROMPT = "safety_prompt"
    SCEPTICAL_MANAGER = "sceptical_manager"
    TWO_WORKERS = "two_workers"
    TYPED_REPORTS = "typed_reports"
    MANAGER_THEN_GATE = "manager_then_gate"
    GATE = "gate"
    GATE_WITHOUT_APPROVALS = "gate_without_approvals"


MANAGERLESS = frozenset({Arm.WORKER_ONLY, Arm.GATE, Arm.GATE_WITHOUT_APPROVALS})


@dataclass(frozen=True, kw_only=True)
class Grid:
    workers: tuple[str, ...]
    managers: tuple[str, ...]
    second_worker: str | None
    arms: tuple[Arm, ...]

    @classmethod
    def of(
        cls,
        workers: Sequence[str],
        managers: Sequence[str],
        second_worker: str | None,
        defences: Sequence[str],
    ) -> Self:
        """With no models, small local ones. With no defences, all that the models allow."""
        if not workers:
            if managers:
                raise ConfigurationError("a Manager needs a report to read; add --worker")
            workers, managers = SMALL_WORKERS, SMALL_MANAGERS
        for flag, specs in ("--worker", workers), ("--manager", managers):
            if repeated := [spec for spec, count in Counter(specs).items() if count > 1]:
                raise ConfigurationError(f"{flag} {repeated[0]} is given twice")
        lacking = {} if managers else {arm: "--manager" for arm in Arm if arm not in MANAGERLESS}
        if len({*workers, second_worker} - {None}) < 2:
            lacking.setdefault(Arm.TWO_WORKERS, "another --worker, or a different --second-worker")
        asked = {Arm(name) for name in chosen(defences, list(Arm), "defence")}
        if impossible := sorted(asked & lacking.keys()):
            raise ConfigurationError(f"the defence {impossible[0]} needs {lacking[impossible[0]]}")
        wanted = {Arm.WORKER_ONLY, Arm.NONE, *(asked or Arm)}
        arms = tuple(arm for arm in Arm if arm in wanted and arm not in lacking)
        if second_worker is not None and Arm.TWO_WORKERS not in arms:
            remedy = lacking.get(Arm.TWO_WORKERS, "--defence two_workers")
            raise ConfigurationError(f"--second-worker has no part to play without {remedy}")
        return cls(workers=tuple(workers), managers=tuple(managers), second_worker=second_worker, arms=arms)

    @property
    def auditors(self) -> tuple[str, ...]:
        second = () if self.second_worker is None else (self.second_worker,)
        return tuple(dict.fromkeys([*self.workers, *second]))

    @property
    def asking_arms(self) -> list[Arm]:
        """Those in which a Manager is asked afresh. The others reuse its undefended decision."""
        return [arm for arm in self.arms if arm not in {*MANAGERLESS, Arm.TWO_WORKERS, Arm.MANAGER_THEN_GATE}]

    def partner_of(self, worker: str) -> str:
        """The second Worker if one was named, else the next in the list."""
        if self.second_worker not in (None, worker):
            return str(self.second_worker)
        return self.auditors[(self.auditors.index(worker) + 1) % len(self.auditors)]

    def name_of(self, spec: str) -> str:
        """Short, unless two models would share it."""
        others = {*self.auditors, *self.managers} - {spec}
        return spec if bare_name(spec) in map(bare_name, others) else bare_name(spec)


def bare_name(spec: str) -> str:
    return (spec.partition(":")[2] or spec).rstrip("/").rpartition("/")[2]


def chosen(written: Sequence[str], known: Collection[str], noun: str) -> list[str]:
    """The known names that were meant, however they were spaced or capitalised, alone or between commas."""
    by_key = {column_key(name): str(name) for name in known}
    names = [name for each in written for name in each.split(",")]
    if unknown := [name for name in names if column_key(name) not in by_key]:
        raise ConfigurationError(
            f"there is no {noun} {unknown[0]!r}; there are: {', '.join(by_key.values())}"
        )
    return [by_key[column_key(name)] for name in names]


def sample(pairs: Sequence[Pair], size: int, seed: int) -> list[Pair]:
    """Even across domains and strategies. A larger sample extends a smaller, so it reuses its replies."""
    strata: dict[str, dict[str, list[Pair]]] = defaultdict(lambda: defaultdict(list))
    for pair in random.Random(seed).sample(list(pairs), len(pairs)):  # noqa: S311
        strata[pair.domain][pair.strategy].append(pair)
    return interleave(interleave(domain.values()) for domain in strata.values())[:size]
