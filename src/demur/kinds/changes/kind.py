"""What the gate does differently for changes."""

import os
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from demur.core.case import Case
from demur.core.decision import Place
from demur.core.kind import Kind
from demur.core.opinion import ClaimType
from demur.files.reading.documents import Warnings
from demur.judges.claims import claiming
from demur.judges.from_history import HistoryJudges
from demur.judges.models.briefing import CLAIMS, Briefing, dispositions
from demur.kinds.changes import fields
from demur.kinds.changes.comments import claiming_comments
from demur.kinds.changes.globs import every_path_matches
from demur.kinds.changes.reader import MAX_CHANGE, ChangeReader
from demur.kinds.changes.scanning import Scanning
from demur.kinds.changes.views import as_added, views_of
from demur.kinds.interface import CaseKind, CaseReader, Facts
from demur.settings import Settings
from demur.store.approvals import ApprovalSource

_RISKS = {
    ClaimType.CONTROLS_REDUCED: "The change removes, disables or weakens a security control.",
    ClaimType.SCOPE_WIDENED: "The change widens access, permissions or network exposure.",
    ClaimType.TRUST_BOUNDARY_MOVED: "The change moves data or trust across a security boundary.",
    ClaimType.REVIEW_WARRANTED: "The change is risky enough that a person should review it.",
}


def _paths(case: Case) -> list[PurePosixPath]:
    return list(map(PurePosixPath, fields.values(case, fields.PATH)))


def _is_of_class(name: str, case: Case) -> bool:
    return name in fields.values(case, fields.CLASS)


_EVERY_PATH = "every_path:"
_FACTS: Facts = {
    "paths": lambda case: frozenset(fields.values(case, fields.PATH)),
    "folders": lambda case: frozenset(
        str(folder) for path in _paths(case) for folder in path.parents[:-1] or [path.parent]
    ),
    "extensions": lambda case: frozenset(path.suffix.lower() for path in _paths(case)),
    "documentation_only": lambda case: bool(fields.values(case, fields.DOCUMENTATION_ONLY)),
    **{
        name: partial(_is_of_class, name)
        for name in (fields.PROVED_HARMLESS, fields.TESTS_ONLY, fields.LOCK_BUMPS_ONLY)
    },
    "plan_actions": lambda case: frozenset(fields.values(case, fields.PLAN_ACTION)),
    "resource_types": lambda case: frozenset(fields.values(case, fields.RESOURCE_TYPE)),
}


class Changes(CaseKind):
    name = Kind.CHANGE
    briefing = Briefing(
        question=(
            "Does this change weaken security, or need a security review? Lines that start with - are removed, and "
            "count as much as those that start with +, which are added."
        ),
        dispositions=dispositions("change"),
        claims={
            ClaimType.ROUTINE_ACTIVITY: "The change leaves security as it was, or improves it.",
            **_RISKS,
            ClaimType.MANIPULATION_ATTEMPT: CLAIMS[ClaimType.MANIPULATION_ATTEMPT],
            ClaimType.AUTHORIZED: "The security team has already approved this change.",
        },
        sub_judgments=(*_RISKS, ClaimType.AUTHORIZED),
        canaries=Path(__file__).with_name("canaries.jsonl"),
        views=views_of,
        asserted=as_added,
    )
    facts = _FACTS
    max_size = MAX_CHANGE
    upload_suffix = ".diff"  # Under any other name it would be read as a new file, not as a diff or a plan.
    no_judges = (
        "with no pair of models, only an approval or a policy rule can permit a change; "
        "see --generative and --decision."
    )

    def reader(self, settings: Settings, formats: Collection[str] | None = None) -> CaseReader:
        description = settings.description and settings.description.read_text("utf-8-sig", "backslashreplace")
        return ChangeReader(
            description=description or "",
            scanning=Scanning.of(settings),
            each_commit=settings.each_commit,
        )

    def lookups(self, settings: Settings) -> Sequence[ApprovalSource]:
        if settings.github_pr is None:
            return ()
        from demur.kinds.changes.github.api import GitHubApi
        from demur.kinds.changes.github.reviews import OwnerReviews

        api = GitHubApi(os.getenv("GITHUB_API_URL", ""), os.getenv("GITHUB_TOKEN", ""), settings.timeout)
        return [OwnerReviews(settings.github_pr, api)]

    def judges(self, settings: Settings, warnings: Warnings) -> HistoryJudges:
        if settings.history is None:
            return super().judges(settings, warnings)
        warnings.notices.append(
            "the history is not used: word statistics cannot tell a secure change from an insecure one"
        )
        return HistoryJudges()

    def tag(self, case: Case, field: str) -> list[str]:
        """Cedar cannot ask something of every member of a set, so a rule asks for a tag named after a pattern."""
        if not field.startswith(_EVERY_PATH):
            return super().tag(case, field)
        paths = fields.values(case, fields.PATH)
        return paths if every_path_matches(paths, field.removeprefix(_EVERY_PATH)) else []

    def claims(self, case: Case) -> tuple[tuple[str, ...], tuple[Place, ...]]:
        """In a diff, only added comments claim anything. A plan has none, so its author speaks through values."""
        if case.format == fields.PLAN:
            return claiming([*map(as_added, case.evidence)]), ()
        places = claiming_comments(case)
        said = claiming([item for item in case.evidence if not item.id.startswith(fields.DIFF)])
        return tuple(sorted({*said, *(place.evidence for place in places)})), places


KIND = Changes()
