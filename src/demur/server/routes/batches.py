"""Submitting a whole file, and polling it."""

import hashlib
from io import BufferedRandom
from tempfile import TemporaryFile
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection

from demur.core.errors import NotFoundError, OverloadedError
from demur.server import batches, bodies, schemas
from demur.server.access import Party, Submitter, TheService
from demur.server.idempotency import Attempt
from demur.server.routes import RECORD_BODY, Submission, idempotency_key_of
from demur.server.service import Service
from demur.server.tokens import Role, Token
from demur.store.ledger.stored import outlines_at, sequence_of

MAX_BACKLOG = 1_000_000

router = APIRouter(prefix="/v1/batches", tags=["batches"])


class _Page(schemas.Strict):
    start: schemas.Position = 0
    limit: schemas.Limit = 100


@router.post("", status_code=202, openapi_extra=RECORD_BODY, max_body_size=2**63)
async def submit(
    request: Request,
    response: Response,
    service: TheService,
    token: Submitter,
    asked: Annotated[Submission, Query()],
) -> schemas.Batch:
    """Store a file that `demur assess` would read. Once this is answered, each of its cases will be decided."""
    idempotency_key = idempotency_key_of(request)
    bodies.check_headers(request, bodies.MAX_FILE)
    with service.uploads.taken(token.identity), TemporaryFile() as body:
        await run_in_threadpool(_require_room, service, token)
        await bodies.receive_into(body, request, bodies.MAX_FILE)
        batch = await run_in_threadpool(_store, service, body, asked, token, idempotency_key)
    response.headers["Location"] = f"/v1/batches/{batch.id}"
    return schemas.Batch.of(batch)


@router.get("/{batch_id}")
def poll(service: TheService, token: Party, batch_id: str) -> schemas.Batch:
    with service.ledger.reading() as connection:
        return schemas.Batch.of(_visible(connection, batch_id, token))


@router.get("/{batch_id}/items")
def results(
    service: TheService, token: Party, batch_id: str, page: Annotated[_Page, Query()]
) -> schemas.BatchPage:
    """In the file's order."""
    with service.ledger.reading() as connection:
        batch = _visible(connection, batch_id, token)
        items = batches.items(connection, batch.id, page.start, page.limit)
        decided = [each.assessment_id for each in items if each.assessment_id]
        outlines = outlines_at(connection, {sequence_of(connection, name) for name in decided})
    found: dict[str | None, schemas.Assessment] = {
        each.id: schemas.Assessment.of(each) for each in outlines.values()
    }
    rows = [schemas.BatchItem(**each._asdict(), assessment=found.get(each.assessment_id)) for each in items]
    following = page.start + page.limit
    return schemas.BatchPage(items=rows, next=following if following < batch.size else None)


def _require_room(service: Service, token: Token) -> None:
    """As with `Capacity`, a token gets more only while it has less than is free."""
    with service.ledger.reading() as connection:
        running = batches.running(connection)
    free = MAX_BACKLOG - sum(each.undecided for each in running)
    if sum(each.undecided for each in running if each.owner == token.identity) >= free:
        raise OverloadedError("too many cases are waiting, so this batch was not stored; try again")


def _store(
    service: Service, body: BufferedRandom, asked: Submission, token: Token, key: str | None
) -> batches.Batch:
    attempt, kind = None, asked.kind or service.gate.kind
    if key:
        digest = hashlib.file_digest(body, "sha256").digest()
        attempt = Attempt.of(token.identity, key, f"batch {asked.model_dump_json()}", digest)
        body.seek(0)
    with bodies.as_file(body, asked.filename, bodies.MAX_FILE) as path:
        found = service.gate.read(path, kind, token)
        return batches.submit(service.ledger, found, kind, token.identity, attempt)


def _visible(connection: Connection, batch_id: str, token: Token) -> batches.Batch:
    batch = batches.get(connection, batch_id)
    if token.role is Role.SUBMIT and batch.owner != token.identity:
        raise NotFoundError("no batch has that id")
    return batch
