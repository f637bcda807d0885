"""A ledger that many machines share. Importing this needs the `postgres` extra."""

import re
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, create_engine, inspect
from sqlalchemy.dialects.postgresql.base import PGTypeCompiler
from sqlalchemy.schema import CreateSchema, DropSchema

from demur.core.errors import ConfigurationError, LedgerError
from demur.store.ledger.database import Database

WRITE_LOCK = int.from_bytes(b"demur")

# So that a server that has gone silent is an error within half a minute. The URL may say otherwise.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "fallback_application_name": "demur",
}

# READ COMMITTED, since a snapshot would date from before the wait for the lock. The idle limit frees the
# lock of a machine that froze. Any setting of `synchronous_commit` but `off` waits for the disk.
_BEGIN_WRITING = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = {milliseconds};
SET LOCAL idle_in_transaction_session_timeout = '60s';
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
SELECT pg_advisory_xact_lock({lock})
"""

_COPIES = (
    "SELECT nspname::text FROM pg_namespace WHERE starts_with(nspname, current_schema() || '_demur_schema_')"
)


class Postgres(Database):
    place = "in PostgreSQL"
    _driver_error = psycopg.Error

    def __init__(self, url: str) -> None:
        self._parameters: dict[str, Any] = _DEFAULTS | _parse(url) | {"client_encoding": "UTF8"}
        # The engine never learns the URL, so it cannot log it.
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            paramstyle="format",
            pool_pre_ping=True,
            hide_parameters=True,
            use_native_hstore=False,
        )
        self._engine.dialect.type_compiler_instance = _TextInByteOrder(self._engine.dialect)
        super().__init__()

    def drop_old_pages(self) -> None:
        """Left to autovacuum."""

    def drop_copies(self) -> list[str]:
        with self.writing() as connection:
            names: list[str] = list(connection.exec_driver_sql(_COPIES).scalars())
            for name in names:
                connection.execute(DropSchema(name, cascade=True))
        return [f"the schema {name}" for name in names]

    def _copy_before_migrating(self, connection: Connection, revision: str) -> str:
        """In the migration's own transaction, since pg_dump may not be at hand."""
        name = f"{connection.exec_driver_sql('SELECT current_schema()').scalar()}_demur_schema_{revision}"
        quote = connection.dialect.identifier_preparer.quote
        connection.execute(DropSchema(name, cascade=True, if_exists=True))
        connection.execute(CreateSchema(name))
        for table in map(quote, inspect(connection).get_table_names()):
            copy = f"{quote(name)}.{table}"
            connection.exec_driver_sql(f"CREATE TABLE {copy} (LIKE {table} INCLUDING ALL)")
            connection.exec_driver_sql(f"INSERT INTO {copy} TABLE {table}")
        return f"the schema {name}"

    def compact(self) -> None:
        with self._transaction("compact") as connection:
            quote = connection.dialect.identifier_preparer.quote
            tables = ", ".join(map(quote, inspect(connection).get_table_names()))
            connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {tables}")

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(autocommit=True, **self._parameters)
        connection.adapters.register_dumper(str, _Escaping)
        connection.adapters.register_loader("text", _Unescaping)
        return connection

    def _begin_reading(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def _begin_writing(self, connection: Connection) -> None:
        connection.exec_driver_sql(
            _BEGIN_WRITING.format(milliseconds=round(self._wait * 1000), lock=WRITE_LOCK)
        )

    def _before_commit(self, connection: Connection) -> None:
        # After an error that the caller caught, COMMIT would roll back and report success.
        if connection.connection.pgconn.transaction_status != TransactionStatus.INTRANS:
            raise self._failure("write", "an earlier statement of the transaction failed")

    def _failure(self, verb: str, cause: object) -> LedgerError:
        if isinstance(cause, psycopg.errors.LockNotAvailable):
            cause = "database is locked"
        # Later lines may quote a row.
        return super()._failure(verb, str(cause).partition("\n")[0])


def _parse(url: str) -> dict[str, Any]:
    """libpq's own complaints quote the URL, and take part of a badly escaped password for the host."""
    try:
        parameters = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        parameters = None
    if (
        parameters is None
        or any("@" in str(parameters.get(name)) for name in ("host", "dbname"))
        or not re.fullmatch(r"[0-9,]*", str(parameters.get("port", "")))
    ):
        raise ConfigurationError("setting database: not a valid URL; percent-encode any @ / ? or % in it")
    return parameters


class _TextInByteOrder(PGTypeCompiler):
    """Look-ups compare ranges of text, which a locale would order otherwise: in Danish, "aa" follows "z"."""

    def visit_TEXT(self, type_: Any, **_: Any) -> str:  # noqa: N802
        return 'TEXT COLLATE "C"'


# PostgreSQL's text cannot hold NUL, which users' text may. U+FFFF, which is no character, escapes it.
_ESCAPE = "\uffff"
_ESCAPED = {_ESCAPE + "0": "\0", _ESCAPE * 2: _ESCAPE}


class _Escaping(Dumper):
    def dump(self, text: str) -> bytes:
        return text.replace(_ESCAPE, _ESCAPE * 2).replace("\0", _ESCAPE + "0").encode()


class _Unescaping(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        if _ESCAPE not in text:
            return text
        # No other escape is ever written. It becomes a lone surrogate, which no digest matches.
        return re.sub(_ESCAPE + ".?", lambda found: _ESCAPED.get(found[0], "\udcff"), text)
