"""The one place where a gate is put together."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from demur import kinds
from demur.core.errors import ConfigurationError
from demur.files.home import open_home
from demur.files.reading.documents import Warnings
from demur.files.watching import Versions, changed_since, versions_of
from demur.gate.parts import parts_of, reading_files
from demur.gate.pipeline import Pipeline
from demur.gate.policy import Policy
from demur.judges.from_history import HistoryJudges
from demur.kinds.interface import CaseReader, list_files
from demur.settings import CONFIG_NAME, Settings
from demur.store.approvals import Approvals, ApprovalSource, load_approvals
from demur.store.ledger import Ledger

if TYPE_CHECKING:
    from demur.judges.models.configured import ModelJudges


def build(
    settings: Settings,
    warnings: Warnings | None = None,
    *,
    lookups: Sequence[ApprovalSource] = (),
    reader: CaseReader | None = None,
    policy: Policy | None = None,
    approvals: Approvals | None = None,
    history: HistoryJudges | None = None,
    models: "ModelJudges | None" = None,
    clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    scratch: Path | None = None,
) -> Pipeline:
    """Each part comes from the settings, unless it is given.

    `scratch` is for trials: the ledger is kept in that folder, and no case bears on the next.
    """
    kind, home, warnings = kinds.of(settings.kind), open_home(settings.home), warnings or Warnings()
    paths = [path for part in parts_of(settings) for path in part.paths]
    versions = versions_of([*paths, *filter(None, [settings.qualify_on])])
    policy = policy or Policy.load(settings.policy)
    lists = kind.lists(settings, warnings)
    _require_unchanged([path for _, path in list_files(settings)], versions)
    approvals = approvals or load_approvals(settings.approvals, home)
    warnings.notices += approvals.notices
    if settings.config is None and Path(CONFIG_NAME).is_file():
        warnings.notices.append(
            f"./{CONFIG_NAME} is ignored for {settings.kind}s; name it with --config if you trust it"
        )
    lookups = [*lookups, *kind.lookups(settings)]
    history = history or kind.judges(settings, warnings)
    reader = reader or kind.reader(settings, history.fitted.formats if history.fitted else None)
    _require_unchanged(reading_files(settings), versions)
    ledger = Ledger(scratch, database="") if scratch else Ledger(home, settings.database)
    if models is None and settings.models:
        from demur.judges.models.configured import ModelJudges, model_notices

        models = ModelJudges(settings, kind.exam(settings, warnings))
        warnings.notices += model_notices(settings, models.panel.infos)
    return Pipeline(
        settings=settings,
        reader=reader,
        ledger=ledger,
        policy=policy,
        lists=lists,
        approvals=approvals,
        lookups=lookups,
        history=history,
        models=models,
        clock=clock,
        remembers=scratch is None,
        versions=versions,
    )


def _require_unchanged(paths: Sequence[Path], versions: Versions) -> None:
    """Or the ledger would record the digest of something other than what was read."""
    if changed := changed_since({path: versions[path] for path in paths}):
        raise ConfigurationError(f"{changed[0]} changed while it was being read; try again")
