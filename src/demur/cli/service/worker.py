"""`demur worker`: decides the batches that a server hands to Temporal."""

from contextlib import closing

import typer

from demur.cli import homes, options
from demur.core.errors import ConfigurationError


def worker(context: typer.Context, temporal: options.Temporal = None, config: options.Config = None) -> None:
    """Decide batches for `demur serve`. Give it the server's settings, by file or DEMUR_* variables."""
    import asyncio
    import logging

    from demur.server.workers import require_extra

    require_extra()
    settings = options.settings_from(context)
    if not settings.temporal:
        raise ConfigurationError("a worker needs Temporal: give --temporal HOST:PORT, or set DEMUR_TEMPORAL")
    if not homes.has_ledger(settings):
        raise ConfigurationError(
            "a worker needs the server's ledger: set DEMUR_DATABASE, or DEMUR_HOME to the server's home"
        )

    from demur.cli.terminal import tell
    from demur.files.reading.documents import Warnings
    from demur.server.server_gate import ServerGate, ignore_hangups
    from demur.server.workers.worker import BatchWorker

    ignore_hangups()
    logging.basicConfig(format="demur: %(message)s")
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # It repeats each failure, at length.
    warnings = Warnings()
    with closing(ServerGate(options.given(context), {}, warnings)) as gate:
        gate.reload_on_hangup()
        tell(warnings)
        asyncio.run(BatchWorker(gate, settings.temporal).run())
