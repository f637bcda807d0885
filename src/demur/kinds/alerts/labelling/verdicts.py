"""The history file, which is also all the state that labelling has.

Each line holds one sampled alert and names the patterns that it stands for. Verdicts attach to
patterns, not groups, so they carry over to a newer export however that one falls into groups.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from demur.core.case import Case
from demur.core.errors import InputError
from demur.files.writing import open_privately
from demur.judges.routine import rates
from demur.kinds.alerts.history import stored_cases
from demur.kinds.alerts.labelling.groups import Group
from demur.kinds.alerts.labelling.survey import Survey, Variant

Label = Literal["benign", "malicious"]

_LINE_START = b'{"demur_read":'
_OF_EACH_ROUTINE = 200
"""Enough for the judge to open the same slots again, with nearly their whole range."""
_OF_AN_ATTACK = 5
"""Few, since the miss-rate bound counts each as if it were an independent attack."""

_Sample = list[Variant]
"""A pattern that is kept, then those that it stands for."""


class HistoryLine(Struct, frozen=True, forbid_unknown_fields=True):
    demur_read: int
    label: Label
    decision: int
    case: Case
    stands_for: dict[str, int]
    """Patterns, each with the number of alerts that had it."""
    traffic: stored_cases.Traffic | None = None


class _Versioned(Struct):
    demur_read: int


class Verdicts:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[HistoryLine] = []
        self._undo: list[tuple[int, int]] = []
        """The file's size and its number of lines, before each `add`."""
        self._size = 0
        if path.exists():
            self._load()

    def patterns(self) -> set[str]:
        return {key for line in self.lines for key in line.stands_for}

    def decisions(self, label: Label) -> int:
        return len({line.decision for line in self.lines if line.label == label})

    def add(self, group: Group, label: Label, survey: Survey) -> None:
        decision = self.lines[-1].decision + 1 if self.lines else 1
        benign = label == "benign"
        peaks = self._benign_peaks(group, survey) if benign else {}
        lines = []
        for sample in _benign_samples(group) if benign else _malicious_samples(group):
            case, traffic = survey.example(sample[0]), _traffic(sample, peaks) if benign else None
            counts = {each.key: each.count if each.recurs else 1 for each in sample}
            lines.append(HistoryLine(stored_cases.VERSION, label, decision, case, counts, traffic))
        before = self._size, len(self.lines)
        self._replace_from(self._size, msgspec.json.Encoder().encode_lines(lines))
        self._undo.append(before)
        self.lines += lines

    def undo(self) -> None:
        """Take back the last `add`."""
        size, count = self._undo.pop()
        self._replace_from(size, b"")
        del self.lines[count:]

    def _benign_peaks(self, group: Group, survey: Survey) -> dict[str, rates.Counts]:
        """By party. Bursts are counted by rule, so its benign groups add up. A scan of the same rule adds nothing."""
        earlier = {key for line in self.lines if line.label == "benign" for key in line.stands_for}
        same_rule = survey.by_rule[group.family.source, group.family.rule]
        times = defaultdict[str, list[int]](list)
        for variant in (*group.variants, *(each for each in same_rule if each.key in earlier)):
            for party in variant.parties if variant.times else ():
                times[party] += variant.times
        return {party: _peak(own) for party, own in times.items()}

    def _replace_from(self, start: int, content: bytes) -> None:
        with open(self.path, "ab", opener=open_privately) as file:
            if file.tell() != self._size:
                raise InputError(f"{self.path} was changed by something else; run the command again")
            file.truncate(start)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self._size = start + len(content)

    def _load(self) -> None:
        with self.path.open("rb") as file:
            text = b"\n"
            for number, text in enumerate(file, 1):
                try:
                    self._read(text)
                except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                    is_cut = text.startswith(_LINE_START) and not text.endswith(b"\n")
                    if not is_cut or isinstance(error, msgspec.ValidationError):
                        raise InputError(
                            f"{self.path}, line {number}: not written by demur label, "
                            "so the file is left alone; choose another --out"
                        ) from error
                    os.truncate(self.path, self._size)  # A crash cut this line short.
                    return
                self._size += len(text)
            self._size = file.tell()
        if not text.endswith(b"\n"):
            self._replace_from(self._size, b"\n")

    def _read(self, text: bytes) -> None:
        if text.strip():
            if msgspec.json.decode(text, type=_Versioned).demur_read not in stored_cases.READABLE:
                raise InputError(f"{self.path} was written by a newer demur")
            self.lines.append(msgspec.json.decode(text, type=HistoryLine))


def _benign_samples(group: Group) -> Iterator[_Sample]:
    """Every routine is kept, since the judge closes none that it has not seen."""
    routines = defaultdict(list)
    for variant in group.variants:
        routines[variant.parts].append(variant)
    for variants in routines.values():
        # The keys are digests, so among equally common patterns the first are a fair sample.
        yield [variants[0], *variants[_OF_EACH_ROUTINE:]]
        yield from ([variant] for variant in variants[1:_OF_EACH_ROUTINE])


def _malicious_samples(group: Group) -> list[_Sample]:
    kept = group.varied(_OF_AN_ATTACK)
    others = [variant for variant in group.variants if variant not in kept]
    return [[variant, *others[index :: len(kept)]] for index, variant in enumerate(kept)]


def _traffic(sample: _Sample, peaks: dict[str, rates.Counts]) -> stored_cases.Traffic | None:
    first, last = sample[0].first, sample[0].last
    if first is None or last is None:
        return None
    minute, hour = rates.most(*(peaks[party] for party in sample[0].parties))
    hours = {time // 3600 for variant in sample for time in variant.times}
    return stored_cases.Traffic((minute, hour), len(hours), (first, last))


def _peak(times: list[int]) -> rates.Counts:
    hours: rates.Hours = {}
    return rates.most(*(rates.fire(hours, datetime.fromtimestamp(time, UTC)) for time in sorted(times)))
