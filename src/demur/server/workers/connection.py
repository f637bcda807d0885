"""Reaching Temporal. The namespace, TLS and API key come from its own `TEMPORAL_*` variables or profile."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sqlalchemy import select
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from demur.core.errors import ConfigurationError
from demur.store.ledger import Ledger
from demur.store.ledger.schema import identity

_PATIENCE_SECONDS = 20


async def connect(address: str) -> Client:
    async with reaching(address):
        options = ClientConfig.load_client_connect_config()
        options["target_host"] = address
        return await Client.connect(**options)


@asynccontextmanager
async def reaching(address: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            yield
    except (RPCError, RuntimeError, ValueError, TimeoutError) as error:
        raise unusable(address, error) from error


def unusable(address: str, error: Exception) -> ConfigurationError:
    cause = " ".join(str(error).split())[:300] or "no answer"
    return ConfigurationError(f"cannot use Temporal at {address}: {cause}")


def task_queue(ledger: Ledger) -> str:
    """Named for the ledger, so that gates can share a namespace and never get each other's work."""
    with ledger.reading() as connection:
        return f"demur-{connection.execute(select(identity)).scalar_one()[:16]}"
