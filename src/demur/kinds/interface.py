"""What the gate asks of a kind of case. A kind gives a reader and a briefing; the rest has a default."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol

from msgspec.structs import replace

from demur.core.approval import Scope
from demur.core.case import Case, Precedent
from demur.core.decision import Place
from demur.core.errors import ConfigurationError
from demur.core.findings import FROM_LISTS
from demur.core.kind import Kind
from demur.files.reading.documents import Notice, Skipped, Unreadable, Warnings, documents
from demur.files.reading.fields import MAX_RECORD
from demur.judges.claims import claiming
from demur.judges.from_history import HistoryJudges
from demur.judges.models.briefing import Briefing
from demur.kinds import history
from demur.kinds.memory import GateParts, Memory
from demur.settings import Settings
from demur.store.approvals import ApprovalSource

if TYPE_CHECKING:  # numpy loads only where there are models to measure.
    from demur.judges.turns.qualification import Exam

Facts = Mapping[str, Callable[[Case], Hashable]]


class CaseReader(Protocol):
    @property
    def formats(self) -> Sequence[str]: ...

    def read(self, path: Path) -> Iterator[Case | Skipped | Unreadable | Notice]: ...

    def case(self, record: Mapping[str, Any] | str | bytes) -> Case: ...


class Lists:
    """The operator's assets and indicators. This is the lack of any; it is replaced, and never changed."""

    def with_file(self, setting: str, path: Path, warnings: Warnings) -> "Lists":
        """These lists, with one file read anew."""
        return self

    def marked(self, case: Case) -> Case:
        """With a finding for each entry that names it."""
        return case


def unlisted(case: Case) -> Case:
    kept = tuple([each for each in case.findings if each.code not in FROM_LISTS])
    return case if len(kept) == len(case.findings) else replace(case, findings=kept)


def list_files(settings: Settings) -> list[tuple[str, Path]]:
    """Each with its setting. A service or a hook may share its settings with the gate for alerts."""
    named = {"assets": settings.assets, "indicators": settings.indicators} if settings.kind.is_event else {}
    return [(setting, path) for setting, paths in named.items() for path in paths]


def refuse_unused_lists(settings: Settings) -> None:
    """For a gate of one kind, whose user would otherwise count on holds that never come."""
    if (settings.assets or settings.indicators) and not list_files(settings):
        name = "assets" if settings.assets else "indicators"
        raise ConfigurationError(f"--{name} holds only alerts, and these are {settings.kind}s; leave it out")


class CaseKind(ABC):
    name: Kind
    briefing: Briefing
    """What models are asked."""
    facts: Facts = MappingProxyType({})
    """What policy may know beyond the facts of every case, by the names in its schema."""
    max_size = MAX_RECORD
    upload_suffix = ""
    """What an uploaded file is named, if its reader goes by that."""
    approval_lifetime = timedelta(days=7)
    """Of a reviewer's approval of a held case."""
    learns_from_verdicts = False
    """Whether the service refits and promotes its judge."""
    no_judges = (
        "no history was given, so only an approval, a policy rule or a reviewer's verdict can permit. "
        "To close the routine, add --history FILE with past verdicts, or start with `demur label`."
    )

    @abstractmethod
    def reader(self, settings: Settings, formats: Collection[str] | None = None) -> CaseReader:
        """`formats` are those of the history."""

    def with_formats(self, reader: CaseReader, formats: Collection[str] | None) -> CaseReader:
        """The same reader for other formats, where a history or a token chooses them. It opens no file."""
        return reader

    def lists(self, settings: Settings, warnings: Warnings) -> Lists:
        return Lists()

    def lookups(self, settings: Settings) -> Sequence[ApprovalSource]:
        """Its own sources of approvals. Evidence that it has no use for is refused, and never ignored."""
        if settings.github_pr is not None:
            raise ConfigurationError("a pull request's reviews approve changes; add --kind change")
        if settings.scan_before or settings.scan_after:
            raise ConfigurationError("scans are evidence about changes; add --kind change")
        return ()

    def history(self, path: Path, settings: Settings, warnings: Warnings) -> list[Precedent]:
        """Past cases, with people's verdicts."""
        return history.labelled(path, documents(path), self.reader(settings).case, warnings)

    def judges(self, settings: Settings, warnings: Warnings) -> HistoryJudges:
        return history.judges(settings, self.history, warnings)

    def exam(self, settings: Settings, warnings: Warnings) -> "Exam | None":
        """The user's own cases to measure models on, if any were given."""
        if (path := settings.qualify_on) is None:
            return None
        from demur.judges.turns.qualification import exam_from

        own = settings if path == settings.history else settings.model_copy(update={"verdicts": None})
        cases = self.history(path, own, warnings)
        return exam_from(cases, path.name, self.briefing.canaries)

    def memory(self, gate: GateParts) -> Memory:
        return Memory(gate)

    def claims(self, case: Case) -> tuple[tuple[str, ...], tuple[Place, ...]]:
        """The ids of untrusted evidence that claims approval and, where they are known, the lines."""
        return claiming(case.evidence), ()

    def tag(self, case: Case, field: str) -> list[str]:
        """The values that policy gets for a field."""
        return case.system_values(field)

    def scope(self, case: Case) -> Scope:
        """Of a reviewer's approval of exactly this case."""
        return Scope(kind=self.name, case=case.digest)

    def spender(self, case: Case) -> str:
        """A single-use approval goes on covering cases for which this is equal."""
        return case.digest
