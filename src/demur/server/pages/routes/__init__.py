"""The routes under /review, and what their forms and links share."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

from fastapi import Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import func

from demur.core.errors import InputError, NotFoundError
from demur.server import schemas
from demur.server.access import TheService
from demur.server.answers import describe
from demur.server.pages.guards import Analyst
from demur.server.pages.rendering import go_to, page
from demur.server.review import queue
from demur.server.review.service import VerdictResult
from demur.server.review.verdicts import GivenVerdict, VerdictCount, verdicts_where
from demur.server.tokens import Token
from demur.store.ledger.notes import Verdict
from demur.store.ledger.service_schema import verdicts


class JustRecorded(NamedTuple):
    query: dict[str, int]
    """For a link that passes them on."""
    recorded: list[VerdictCount]
    """The parts of one verdict of theirs."""
    undone: int
    """On how many cases they have undone it."""
    unchanged: bool


def _news(
    service: TheService,
    token: Analyst,
    after: Annotated[schemas.Sequence, Query()] = 0,
    unchanged: bool = False,
) -> JustRecorded:
    found = []
    if after:
        with service.ledger.reading() as connection:
            own = func.coalesce(verdicts.c.undone_by, verdicts.c.reviewer) == token.name
            found = verdicts_where(connection, verdicts.c.id == after, own)
    undone = sum(each.cases for each in found if each.said.undone_by)
    return JustRecorded(
        {"after": after, "unchanged": int(unchanged)}, [] if undone else found, undone, unchanged
    )


def news_of(result: VerdictResult) -> dict[str, int]:
    return {"after": result.notes[0]} if result.notes else {"unchanged": 1}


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


class _Place(queue.View):
    page: Annotated[int, Field(ge=1, lt=2**31)] = 1
    at: Annotated[str, Field(pattern=r"^(-?\d{1,12}(\.\d{1,30})?(e-\d{1,3})?_\d{1,15})?$")] = ""
    """The `place_of` the entry in hand, when it was opened."""


def _place(request: Request) -> _Place:
    try:
        return _Place.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise RequestValidationError(
            [each | {"loc": ("query", *each["loc"])} for each in error.errors()]
        ) from error


def place_of(entry: queue.Entry) -> str:
    return "{}_{}".format(*entry.position)


def path_of(entry: queue.Entry) -> str:
    """Actions and changes are grouped only when equal, so one of them shows them all."""
    varied = entry.kind.is_event and entry.waiting > 1
    return f"/groups/{entry.key}" if varied else f"/cases/{entry.worst_id}"


@dataclass
class Visit:
    """An analyst's request, with where in the queue they are working."""

    request: Request
    service: TheService
    token: Analyst
    asked: Annotated[_Place, Depends(_place)]

    @property
    def view(self) -> queue.View:
        return self.asked

    @property
    def position(self) -> queue.Position | None:
        value, _, worst = self.asked.at.partition("_")
        return queue.Position(float(value), int(worst)) if worst else None

    @property
    def place(self) -> dict[str, Any]:
        """Links carry it, so that a verdict leads on from there."""
        return self.asked.model_dump(mode="json", exclude_defaults=True)

    def go_on_from(
        self, key: str, news: dict[str, int], within: str | None = None, start: int = 0
    ) -> Response:
        """Back to that entry while any of it is left, and then to the next."""
        with self.service.review_service.reading() as connection, suppress(NotFoundError):
            if (entry := queue.entry(connection, key, self.view)).matching and entry.kind.is_event:
                return self.go_to(f"/groups/{entry.key}", within=within, start=start, **news)
        return self.go_to("/next", **news)

    def page(self, template: str, refusal: Refusal | None = None, **values: Any) -> Response:
        status = refusal.status if refusal else 200
        return page(
            self.request, template, status=status, refusal=refusal, place=self.place, view=self.view, **values
        )

    def go_to(self, path: str, **query: object) -> Response:
        return go_to(path, **self.place | query)


TheVisit = Annotated[Visit, Depends()]
