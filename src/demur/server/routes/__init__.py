"""The routes under /v1."""

from typing import Annotated, Any

from fastapi import Request
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from demur.core.kind import Kind
from demur.server import schemas

_LONGEST_KEY = 255
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat within 24 hours gets the first answer.",
    "schema": {"type": "string", "minLength": 1, "maxLength": _LONGEST_KEY},
}
RECORD_BODY: dict[str, Any] = {
    "parameters": [_IDEMPOTENCY_KEY],
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {"schema": {"type": "object"}},
            "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        },
    },
}
Filename = Annotated[
    str,
    Field(max_length=255, pattern=r"^([^\x00]*\.[A-Za-z0-9]{1,10})?$", description="Only its ending counts."),
]


class Submission(schemas.Strict):
    kind: Kind | None = None
    filename: Filename = ""


def idempotency_key_of(request: Request) -> str | None:
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= _LONGEST_KEY:
        raise HTTPException(400, f"Idempotency-Key: give 1 to {_LONGEST_KEY} characters")
    return key


def parameters_of(query: type[BaseModel]) -> list[dict[str, Any]]:
    fields = query.model_json_schema(ref_template="#/components/schemas/{model}")["properties"]
    return [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
