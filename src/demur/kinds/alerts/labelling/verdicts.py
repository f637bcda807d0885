"""The history file, which is also all the state that labelling has.

Each line holds one sampled alert and names the patterns that it stands for. Verdicts attach to
patterns, not groups, so they carry over to a newer export however that one falls into groups.
"""

import os
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from demur.core.case import Case
from demur.core.errors import InputError
from demur.files.writing import open_privately
from demur.kinds.alerts.history import stored_cases
from demur.kinds.alerts.labelling import sample
from demur.kinds.alerts.labelling.groups import Group
from demur.kinds.alerts.labelling.survey import Survey, Variant

Label = Literal["benign", "malicious"]

_LINE_START = b'{"demur_read":'


class Line(Struct, frozen=True, forbid_unknown_fields=True):
    demur_read: int
    label: Label
    decision: int
    case: Case
    stands_for: dict[str, int]
    """Patterns, each with the number of alerts that had it."""
    traffic: stored_cases.Traffic | None = None


class _Versioned(Struct):
    demur_read: int


class _Written(NamedTuple):
    start: int
    lines: int


class Verdicts:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: list[Line] = []
        self._written: list[_Written] = []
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
        peaks = sample.peaks(self._benign_with(group, survey)) if benign else {}
        lines = []
        for share in sample.benign_shares(group) if benign else sample.malicious_shares(group):
            counts = {each.key: each.count if each.recurs else 1 for each in share}
            traffic = sample.traffic(share, peaks) if benign else None
            lines.append(
                Line(stored_cases.VERSION, label, decision, survey.example(share[0]), counts, traffic)
            )
        start = self._size
        self._replace_from(start, msgspec.json.Encoder().encode_lines(lines))
        self._written.append(_Written(start, len(lines)))
        self.lines += lines

    def undo(self) -> None:
        """Take back the last `add`."""
        start, count = self._written.pop()
        self._replace_from(start, b"")
        del self.lines[-count:]

    def _benign_with(self, group: Group, survey: Survey) -> list[Variant]:
        """Bursts are counted by rule, so its benign groups add up. A scan of the same rule adds nothing."""
        earlier = {key for line in self.lines if line.label == "benign" for key in line.stands_for}
        same_rule = survey.by_rule[group.family.source, group.family.rule]
        return [*group.variants, *(each for each in same_rule if each.key in earlier)]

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
            self.lines.append(msgspec.json.decode(text, type=Line))
