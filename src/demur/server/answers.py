"""Every failure as a status and one line. It holds no outcome, so it can never be taken for a permit."""

import json
import logging
from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from demur.core import errors

FAILURES = HTTPException, RequestValidationError, errors.DemurError, Exception
"""An application names each, or the framework would answer some in its own way."""

_log = logging.getLogger("demur")
_STATUSES: dict[type[errors.DemurError], int] = {
    errors.NotAllowedError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.ErasedError: 410,
    errors.TooLargeError: 413,
    errors.InputError: 422,
}


def describe(error: Exception) -> tuple[int, str, Mapping[str, str]]:
    """The status, message and headers."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers or {}
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][1:] if first["type"] != "json_invalid" else ())) or "the body"
        return 400, f"{where}: {first['msg'].lower()}", {}
    if isinstance(error, errors.OverloadedError):
        return 429, str(error), {"Retry-After": "1"}
    if isinstance(error, errors.UnavailableError):
        return 503, str(error), {"Retry-After": "5"}
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, str(error), {}
    if isinstance(error, errors.DemurError):
        _log.error("%s", error)  # The cause names the operator's files, which is not the caller's business.
        part = "the ledger" if isinstance(error, errors.LedgerError) else "the gate's configuration"
        return 503, f"{part} cannot be used, so nothing was decided; see the gate's log", {"Retry-After": "5"}
    return 500, "the gate failed, so nothing was decided; see its log", {}


async def explain(_: Request, error: Exception) -> Response:
    status, message, headers = describe(error)
    return Response(json.dumps({"error": message}), status, headers, "application/json")
