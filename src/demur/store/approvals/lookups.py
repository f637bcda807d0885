"""Sources that are asked about each case: the operator's own code, or GitHub's reviews."""

from collections.abc import Iterable
from typing import Protocol

import msgspec

from demur.core.approval import Approval
from demur.core.case import Case
from demur.core.errors import DemurError
from demur.core.findings import Code, Finding


class ApprovalSource(Protocol):
    """A look-up that an outsider cannot write to, such as a ticket system."""

    def approvals_for(self, case: Case) -> Iterable[Approval]:
        """Authentic approvals that may bear on the case. The gate matches their scope and time."""
        ...


class ShortfallError(Exception):
    """The source answered, and what it holds is not quite an approval. Unlike a failure, this blocks nothing."""


def ask(lookup: ApprovalSource, case: Case) -> list[Approval] | Finding:
    """Its approvals, or why it gave none. No failure of the look-up ends the run."""
    try:
        return _checked(lookup.approvals_for(case))
    except ShortfallError as error:
        return Finding(Code.APPROVAL_INCOMPLETE, str(error)[:1000])
    except DemurError as error:
        return Finding(Code.APPROVAL_LOOKUP_FAILED, str(error)[:1000])
    except Exception as error:  # The user's code. Its message may hold a credential, so is left out.
        return Finding(Code.APPROVAL_LOOKUP_FAILED, f"{type(lookup).__name__} raised {type(error).__name__}")


def _checked(given: Iterable[Approval]) -> list[Approval]:
    # A round trip through the stored form catches mistakes such as a string where a tuple belongs.
    approvals = msgspec.json.decode(msgspec.json.encode(list(given)), type=list[Approval])
    for approval in approvals:
        if any(time and time.tzinfo is None for time in (approval.not_before, approval.not_after)):
            raise ValueError("an approval's times need a zone")
    return approvals
