"""What an orchestrator and a monitor ask."""

from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from demur.core.errors import NotFoundError, UnavailableError
from demur.server import schemas
from demur.server.access import Administrator, Anyone, TheService, Watcher
from demur.server.review import outbox

probes = APIRouter(tags=["operations"])
router = APIRouter(tags=["operations"])


@probes.get("/healthz")
async def health() -> dict[str, str]:
    """The process is serving."""
    return {"status": "ok"}


@probes.get("/readyz")
def readiness(service: TheService) -> dict[str, str | int]:
    """The gate can decide, and is not stopping. `queue_lag` is how far the queue is behind the ledger."""
    if service.stopping.is_set():
        raise UnavailableError("the gate is stopping")
    unusable, queue_lag = service.readiness.check()
    if unusable:
        raise UnavailableError(f"the gate cannot use its {' or its '.join(unusable)}; see its log")
    return {"status": "ready", "queue_lag": queue_lag}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request, _: Watcher) -> Response:
    """For Prometheus."""
    return Response(request.app.state.metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/openapi.json")
def description(request: Request, _: Anyone) -> dict[str, Any]:
    described: dict[str, Any] = request.app.openapi()
    return described


@router.get("/v1/public-key")
def public_key(service: TheService, _: Anyone) -> dict[str, Any]:
    """The JWK that verifies receipts. Fetch it once, and keep it."""
    return dict(service.ledger_key.as_dict(private=False))


@router.get("/v1/webhooks")
def webhooks(service: TheService, _: Watcher) -> list[schemas.Webhook]:
    """What each webhook has still to be sent."""
    with service.review_service.reading() as connection:
        return [schemas.Webhook.of(each) for each in outbox.undelivered(connection)]


@router.post("/v1/webhooks/{name}/retry", status_code=204)
def retry(service: TheService, _: Administrator, name: str) -> None:
    """Send its undelivered events now, those given up on included."""
    if name not in [sender.name for sender in service.senders]:
        raise NotFoundError("no webhook has that name")
    with service.ledger.transaction() as transaction:
        outbox.retry(transaction.connection, name)
