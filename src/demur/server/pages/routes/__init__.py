"""The routes under /review, and what their forms and links share."""

from typing import Annotated, Any

from fastapi import Depends, Query
from pydantic import BaseModel, Field

from demur.core.case import Kind
from demur.core.errors import InputError
from demur.ledger.verdicts import Verdict
from demur.review.terms import Reason
from demur.review.verdicts import GivenVerdict
from demur.server import schemas
from demur.server.tokens import Token

PAGE = 50


def _place(
    kind: Kind | None = None, reason: Reason | None = None, at: Annotated[int, Query(ge=0, lt=2**31)] = 0
) -> dict[str, Any]:
    return {"kind": kind, "reason": reason, "at": at}


def _news(
    after: Annotated[str, Query(pattern="^[0-9a-f]{0,64}$")] = "",
    count: Annotated[int, Query(ge=0, lt=2**53)] = 0,
) -> dict[str, Any]:
    return {"after": after, "count": count}


Place = Annotated[dict[str, Any], Depends(_place)]
"""Where in the queue the analyst is working. Links carry it, so that a verdict leads on from there."""
News = Annotated[dict[str, Any], Depends(_news)]
"""The case, or the number of cases, just decided. No words, so that no link can put any on a page."""


class VerdictForm(BaseModel):
    verdict: Verdict
    # Browsers count a line break as one character, and send two.
    comment: Annotated[str, Field(max_length=2 * schemas.MAX_COMMENT)] = ""

    def given_by(self, token: Token) -> GivenVerdict:
        comment = self.comment.replace("\r\n", "\n").strip()
        if len(comment) > schemas.MAX_COMMENT or "\0" in comment:
            raise InputError(f"a comment is up to {schemas.MAX_COMMENT:,} characters, none of them NUL")
        return GivenVerdict(self.verdict, token.name, comment)
