"""The evidence of a change, by name. Readers write these; policy, judges and exports read them."""

from demur.core.case import CLASS_EVIDENCE, PROOF_EVIDENCE, UNPROVED_EVIDENCE, Case, Evidence
from demur.core.kind import Kind

PLAN = "terraform-plan"
FORMATS = ("diff", "git", "files", PLAN)

MESSAGE = "message"
DIFF = "diff of "
"""Followed by the path, and the number of the piece."""
PATH_IN_ID = 200
"""Of a longer path, only this many last characters."""
PIECE_SIZE = 6_000
"""Characters of diff that a model is shown at once."""

PATH = "change.path"
CHANGED_AT = "change.first_line"
"""`LINE:PATH` for each file."""
DOCUMENTATION_ONLY = "change.documentation_only"
CLASS = CLASS_EVIDENCE
"""One of the next three, if it is true of every file that is not documentation or proved."""
PROVED_HARMLESS, TESTS_ONLY, LOCK_BUMPS_ONLY = "proved_harmless", "tests_only", "lock_bumps_only"
PROOF, UNPROVED = PROOF_EVIDENCE, UNPROVED_EVIDENCE
UNSHOWN = "change.unshown"
"""Digests of what the diff does not show, so that an approval is bound to that too."""
BASE, HEAD = "git.base", "git.head"
PLAN_ACTION, RESOURCE_TYPE = "plan.action", "plan.resource_type"


def values(case: Case, field: str) -> list[str]:
    """Only of a change that demur read itself: a caller's own case could assert anything."""
    return case.system_values(field) if case.kind is Kind.CHANGE and case.format in FORMATS else []


def is_diff(case: Case, item: Evidence) -> bool:
    return case.kind is Kind.CHANGE and item.id.startswith(DIFF)
