"""The routes under /review, and what their forms and links share."""

from typing import Annotated, Any, NamedTuple, Self

from fastapi import Depends, Query
from pydantic import BaseModel, Field

from demur.core.errors import InputError
from demur.core.kind import Kind
from demur.server import schemas
from demur.server.access import TheService
from demur.server.answers import describe
from demur.server.pages.guards import Analyst
from demur.server.review import history
from demur.server.review.history import Tally
from demur.server.review.service import Receipt
from demur.server.review.types import Reason
from demur.server.review.verdicts import GivenVerdict
from demur.server.tokens import Token
from demur.store.ledger.notes import Verdict
from demur.store.ledger.service_schema import verdicts

PAGE = 50


def _place(
    kind: Kind | None = None, reason: Reason | None = None, at: Annotated[int, Query(ge=0, lt=2**31)] = 0
) -> dict[str, Any]:
    return {"kind": kind, "reason": reason, "at": at}


class Tidings(NamedTuple):
    query: dict[str, int]
    """For a link that passes them on."""
    recorded: list[Tally]
    unchanged: bool


def _news(
    service: TheService,
    token: Analyst,
    after: Annotated[schemas.Sequence, Query()] = 0,
    until: Annotated[schemas.Sequence, Query()] = 0,
    unchanged: bool = False,
) -> Tidings:
    recorded = []
    if after:
        own = verdicts.c.note.between(after, max(after, until)), verdicts.c.reviewer == token.name
        with service.ledger.reading() as connection:
            recorded = history.where(connection, *own)
    return Tidings({"after": after, "until": until, "unchanged": int(unchanged)}, recorded, unchanged)


def news_of(receipt: Receipt) -> dict[str, int]:
    if not receipt.notes:
        return {"unchanged": 1}
    return {"after": receipt.notes[0], "until": receipt.notes[-1] if len(receipt.notes) > 1 else 0}


Place = Annotated[dict[str, Any], Depends(_place)]
"""Where in the queue the analyst is working. Links carry it, so that a verdict leads on from there."""
News = Annotated[Tidings, Depends(_news)]
"""What the analyst has just recorded. A link only says where in the chain to look, so none can make it up."""


class Refusal(NamedTuple):
    """A verdict that was not recorded. The page comes back as it now stands, with what was typed."""

    status: int
    why: str
    comment: str

    @classmethod
    def of(cls, error: InputError, form: "VerdictForm") -> Self:
        status, why, _ = describe(error)
        return cls(status, why, form.comment.replace("\0", ""))


class VerdictForm(BaseModel):
    verdict: Verdict
    seen: schemas.Sequence = 0
    """The end of the chain when the page was made. Nobody overrules a verdict that they have not seen."""
    # Browsers count a line break as one character, and send two.
    comment: Annotated[str, Field(max_length=2 * schemas.MAX_COMMENT)] = ""

    def given_by(self, token: Token) -> GivenVerdict:
        comment = self.comment.replace("\r\n", "\n").strip()
        if len(comment) > schemas.MAX_COMMENT or "\0" in comment:
            raise InputError(f"a comment is up to {schemas.MAX_COMMENT:,} characters, none of them NUL")
        return GivenVerdict(self.verdict, token.name, comment)
