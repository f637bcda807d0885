"""Alembic migrations. Importing Alembic is slow, so this is loaded only when the schema is not current."""

from collections.abc import Iterable
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from demur.core.errors import LedgerError


def refuse_newer(revisions: Iterable[str]) -> None:
    for revision in revisions:
        if all(revision != each.revision for each in ScriptDirectory.from_config(_config()).walk_revisions()):
            raise LedgerError(
                f"the ledger has schema {revision}, from a newer demur; upgrade demur to use it"
            )


def upgrade(connection: Connection) -> None:
    """Bring the schema up to date, inside the caller's transaction."""
    command.upgrade(_config(connection), "head")


def _config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config
