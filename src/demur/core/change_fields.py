"""The evidence of a change, by name. Readers write these; policy, judges and exports read them."""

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
UNSHOWN = "change.unshown"
"""Digests of what the diff does not show, so that an approval is bound to that too."""
BASE, HEAD = "git.base", "git.head"
PLAN_ACTION, RESOURCE_TYPE = "plan.action", "plan.resource_type"
SCAN = "scan."
