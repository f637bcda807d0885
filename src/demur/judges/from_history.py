"""The judges that a fitted history gives, and which of them may vouch."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from msgspec.structs import replace

from demur.core.case import Case
from demur.core.findings import Code, Finding
from demur.core.opinion import Disposition, Evaluation, JudgeInfo, Role
from demur.files.home import open_home
from demur.judges.fitted import Fitted
from demur.judges.routine import RoutineJudge, Routines
from demur.settings import Settings

if TYPE_CHECKING:
    from demur.judges.backends.embedding import Embedder


class BatchJudge(Protocol):
    """A judge cheap enough to be asked about every case."""

    @property
    def info(self) -> JudgeInfo: ...

    @property
    def version(self) -> str: ...

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]: ...


class HistoryJudges(NamedTuple):
    routine: RoutineJudge | None = None
    precedent: BatchJudge | None = None
    fitted: Fitted | None = None

    @property
    def configured(self) -> list[BatchJudge]:
        """Not a routine judge that has only the ledger's verdicts to go on."""
        return [each for each in (self.routine if self.fitted else None, self.precedent) if each]

    def closes(self, cases: Sequence[Case]) -> list[bool]:
        """By these judges alone: before bursts, policy and models."""
        judges = [each for each in (self.routine, self.precedent) if each]
        vouching = any(judge.info.qualified for judge in judges)
        opinions = zip(cases, *(judge.evaluate(cases) for judge in judges), strict=True)
        return [
            vouching and all(each.disposition is Disposition.PASS for each in own) for _, *own in opinions
        ]


def without_history() -> HistoryJudges:
    """Reviewers' verdicts may still teach it."""
    return HistoryJudges(RoutineJudge(Routines()))


def make_embedder(settings: Settings) -> "Embedder":
    from demur.judges.backends.embedding import Embedder

    return Embedder(open_home(settings.home) / "cache", settings.embedding_model)


def judges_of(
    fitted: Fitted, settings: Settings, embedder: Callable[[Settings], "Embedder"] = make_embedder
) -> HistoryJudges:
    """On alerts the precedent judge only objects, unless the user chose to let it close what is new."""
    precedents, judge_new_rules = fitted.precedent_part(), settings.new_rules == "judge"
    vouches = precedents is not None and (judge_new_rules or not settings.kind.is_event)
    if fitted.routines is None and not vouches:
        return HistoryJudges(precedent=_Outdated(fitted.version), fitted=fitted)
    routine = RoutineJudge(fitted.routines) if fitted.routines and not vouches else None
    if precedents is None:
        return HistoryJudges(routine, fitted=fitted)
    from demur.judges.precedent import PrecedentJudge

    if fitted.ceiling is not None and not vouches:
        precedents = replace(precedents, threshold=fitted.ceiling)
    precedent = PrecedentJudge(
        precedents, embedder(settings), vouches=vouches, judge_new_rules=judge_new_rules
    )
    return HistoryJudges(routine, precedent, fitted)


class _Outdated:
    """It knows only what attacks look like, and that is no reason to close anything."""

    info = JudgeInfo(judge="precedent", role=Role.PRECEDENT)

    def __init__(self, version: str) -> None:
        self.version = version

    def evaluate(self, cases: Sequence[Case]) -> list[Evaluation]:
        held, findings = Disposition.REVIEW_REQUIRED, (Finding(Code.REFIT_NEEDED),)
        return [Evaluation(judge=self.info.judge, disposition=held, findings=findings)] * len(cases)
