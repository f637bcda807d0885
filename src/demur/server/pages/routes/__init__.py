"""The routes under /review, and what their forms and links share."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

from fastapi import Depends, Query, Request, Response
from pydantic import BaseModel, Field

from demur.core.errors import InputError
from demur.core.kind import Kind
from demur.server import schemas
from demur.server.access import TheService
from demur.server.answers import describe
from demur.server.pages.guards import Analyst
from demur.server.pages.rendering import go_to, page
from demur.server.review.service import VerdictResult
from demur.server.review.types import Reason
from demur.server.review.verdicts import GivenVerdict, VerdictCount, verdicts_where
from demur.server.tokens import Token
from demur.store.ledger.notes import Verdict
from demur.store.ledger.service_schema import verdicts


class JustRecorded(NamedTuple):
    query: dict[str, int]
    """For a link that passes them on."""
    recorded: list[VerdictCount]
    unchanged: bool


def _news(
    service: TheService,
    token: Analyst,
    after: Annotated[schemas.Sequence, Query()] = 0,
    until: Annotated[schemas.Sequence, Query()] = 0,
    unchanged: bool = False,
) -> JustRecorded:
    recorded = []
    if after:
        own = verdicts.c.note.between(after, max(after, until)), verdicts.c.reviewer == token.name
        with service.ledger.reading() as connection:
            recorded = verdicts_where(connection, *own)
    return JustRecorded({"after": after, "until": until, "unchanged": int(unchanged)}, recorded, unchanged)


def news_of(result: VerdictResult) -> dict[str, int]:
    if not result.notes:
        return {"unchanged": 1}
    return {"after": result.notes[0], "until": result.notes[-1] if len(result.notes) > 1 else 0}


News = Annotated[JustRecorded, Depends(_news)]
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


@dataclass
class Visit:
    """An analyst's request, with where in the queue they are working."""

    request: Request
    service: TheService
    token: Analyst
    kind: Kind | None = None
    reason: Reason | None = None
    at: Annotated[schemas.Position, Query()] = 0

    @property
    def place(self) -> dict[str, Any]:
        """Links carry it, so that a verdict leads on from there."""
        return {"kind": self.kind, "reason": self.reason, "at": self.at}

    def page(self, template: str, refusal: Refusal | None = None, **values: Any) -> Response:
        status = refusal.status if refusal else 200
        return page(self.request, template, status=status, refusal=refusal, place=self.place, **values)

    def go_to(self, path: str, **query: object) -> Response:
        return go_to(path, **self.place | query)


TheVisit = Annotated[Visit, Depends()]
