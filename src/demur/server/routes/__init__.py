"""The routes under /v1."""

from typing import Annotated, Any

from fastapi import Header
from pydantic import Field

IdempotencyKey = Annotated[
    str | None,
    Header(min_length=1, max_length=255, description="A repeat within 24 hours gets the first answer."),
]
RECORD_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {"schema": {"type": "object"}},
            "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        },
    }
}
Filename = Annotated[
    str,
    Field(max_length=255, pattern=r"^([^\x00]*\.[A-Za-z0-9]{1,10})?$", description="Only its ending counts."),
]
