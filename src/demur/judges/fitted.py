"""What a history teaches, and the one file that keeps it."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
from msgspec import Struct

from demur.core.case import Precedent
from demur.core.errors import ConfigurationError
from demur.files.writing import replace_file
from demur.judges.routine import Routines

if TYPE_CHECKING:  # numpy and ONNX Runtime load only when there are attacks to learn from.
    from demur.judges.backends.embedding import Embedder
    from demur.judges.precedent import FitReport, Precedents

FORMAT = 6
DEFAULT_MAX_MISS = 0.01

_PRECEDENT_ALONE = 5
_SAMPLED_FOR_A_VERDICT = 1_000
"""With no miss rate to promise, more would cost minutes and gigabytes for little."""
_FILE = "judge.msgpack"


class _Stored(Struct):
    algorithm: int
    digest: str
    content: msgspec.Raw


class _Header(Struct):
    """What the precedent judge's part says of itself."""

    max_miss: float
    warnings: tuple[str, ...]
    sources: tuple[str, ...]


class Fitted(Struct, frozen=True, kw_only=True, dict=True):
    formats: tuple[str, ...]
    routines: Routines | None
    """None for tool calls, and in a file from before version 0.3.0."""
    precedents: bytes
    """The precedent judge's part, still encoded. Empty if the history has too few attacks for it."""
    max_miss: float | None
    """The miss rate that the precedent judge was fitted for."""
    asked_miss: float | None
    """The same, if the user asked for it, so that a refit must keep to it."""
    ceiling: float | None = None
    """If nobody asked for a miss rate, the score from which that judge objects to routine alerts."""
    warnings: tuple[str, ...]
    format: int = FORMAT

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(msgspec.msgpack.encode((self.format, self._content))).hexdigest()[:16]

    @cached_property
    def _content(self) -> msgspec.Raw:
        return msgspec.Raw(
            self.precedents if self.format == _PRECEDENT_ALONE else msgspec.msgpack.encode(self)
        )

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(_Stored(self.format, self.version, self._content))

    def save(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            replace_file(folder / _FILE, self.encode(), mode=0o600)
        except OSError as error:
            raise ConfigurationError(f"cannot save the fitted judge in {folder}: {error.strerror}") from error

    @staticmethod
    def is_in(path: Path) -> bool:
        """Any other folder holds exports."""
        return path.is_dir() and any(path.glob("*.msgpack"))

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / _FILE
        try:
            return cls.decode(path.read_bytes(), str(path), "run `demur fit` again")
        except OSError as error:
            raise ConfigurationError(f"cannot read the fitted judge {path}: {error.strerror}") from error

    @classmethod
    def decode(cls, content: bytes, name: str, remedy: str) -> Self:
        damaged = ConfigurationError(f"{name} is damaged; {remedy}")
        try:
            stored = msgspec.msgpack.decode(content, type=_Stored)
            if stored.algorithm == FORMAT:
                fitted = msgspec.msgpack.decode(stored.content, type=cls)
            elif stored.algorithm == _PRECEDENT_ALONE:
                fitted = cls._of_precedents(bytes(stored.content))
            else:
                age = "a newer" if stored.algorithm > FORMAT else "an older"
                raise ConfigurationError(f"{name} was fitted by {age} demur; {remedy}")
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged from error
        if fitted.version != stored.digest:
            raise damaged
        return fitted

    @classmethod
    def _of_precedents(cls, content: bytes) -> Self:
        header = msgspec.msgpack.decode(content, type=_Header)
        return cls(
            formats=tuple(sorted({source.partition("@")[0] for source in header.sources})),
            routines=None,
            precedents=content,
            max_miss=header.max_miss,
            asked_miss=None if header.max_miss == DEFAULT_MAX_MISS else header.max_miss,
            warnings=header.warnings,
            format=_PRECEDENT_ALONE,
        )

    @property
    def holds_everything(self) -> bool:
        if (precedents := self.precedent_part()) is not None:
            return precedents.threshold is None
        rules = self.routines.rules if self.routines else ()
        return all(each.malicious for rule in rules for each in rule.patterns)

    def precedent_part(self) -> "Precedents | None":
        if not self.precedents:
            return None
        from demur.judges.precedent import Precedents

        return msgspec.msgpack.decode(self.precedents, type=Precedents)


def fit(
    history: Sequence[Precedent], embedder: Callable[[], "Embedder"], *, max_miss: float | None
) -> tuple[Fitted, "FitReport | None"]:
    """The report is the precedent judge's. Alerts get one only with a `max_miss`, or with attacks enough."""
    alerts = all(each.case.kind.is_event for each in history)
    precedents = report = None
    if max_miss is not None or not alerts or _has_attacks_enough(history):
        from demur.judges import precedent

        precedents, report = precedent.fit(
            spread(history, _SAMPLED_FOR_A_VERDICT) if alerts and max_miss is None else history,
            embedder(),
            max_miss=max_miss or DEFAULT_MAX_MISS,
        )
        if alerts and max_miss is None and precedents.threshold is None:
            precedents = report = None  # Nobody asked for a bound that would hold everything.
    fitted = Fitted(
        formats=tuple(sorted({each.case.format for each in history})),
        routines=Routines.learn(history) if alerts else None,
        precedents=msgspec.msgpack.encode(precedents) if precedents else b"",
        max_miss=precedents.max_miss if precedents else None,
        asked_miss=max_miss,
        ceiling=report.ceiling if report and alerts and max_miss is None else None,
        warnings=precedents.warnings if precedents else (),
    )
    return fitted, report


def spread(history: Sequence[Precedent], most: int) -> list[Precedent]:
    """At most so many of each verdict. Rules take turns, and so do the verdicts."""
    turns, ranked = Counter[object](), []
    for each in sorted(history, key=lambda each: hashlib.sha256(msgspec.json.encode(each.case.id)).digest()):
        turns[own := (each.malicious, each.case.format, each.case.rule)] += 1
        ranked.append((turns[own], each))
    ranked.sort(key=itemgetter(0))
    by_verdict = (
        [each for _, each in ranked if each.malicious is verdict][:most] for verdict in (False, True)
    )
    return [each for both in zip_longest(*by_verdict) for each in both if each]


def _has_attacks_enough(history: Sequence[Precedent]) -> bool:
    attacks = spread([each for each in history if each.malicious], _SAMPLED_FOR_A_VERDICT)
    if not attacks:
        return False
    from demur.judges.precedent.calibration import attacks_needed, distinct_attacks
    from demur.judges.precedent.examples import examples_from

    return distinct_attacks(examples_from(attacks)) >= attacks_needed(DEFAULT_MAX_MISS)
