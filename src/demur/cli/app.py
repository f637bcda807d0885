"""Mounts the commands and turns errors into one line and an exit code."""

import logging
import os
import sys
from typing import Annotated

import typer

from demur import __version__
from demur.cli import doctor
from demur.cli.agents import agents, hook, mcp, trace
from demur.cli.alerts import backtest, compare, fit, label
from demur.cli.approvals import approve, keys
from demur.cli.cases import assess, explain, read
from demur.cli.lab import lab
from demur.cli.ledger import ledger
from demur.cli.output import notice
from demur.cli.service import judge, report, serve, sync, tokens, worker
from demur.core.errors import DemurError

app = typer.Typer(
    help="Models may object; only verified evidence and policy may permit.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # Pretty tracebacks print local variables, evidence and keys among them.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(assess.assess)
app.command()(label.label)
app.command()(fit.fit)
app.command()(backtest.backtest)
app.command()(compare.compare)
app.command()(report.report)
app.command()(explain.explain)
app.command()(trace.trace)
app.command()(read.read)
app.command()(doctor.doctor)
app.command()(approve.approve)
app.command()(approve.revoke)
app.command()(mcp.mcp)
app.add_typer(agents.app, name="agents")
app.command()(sync.sync)
app.command()(sync.reopen)
app.command()(serve.serve)
app.command()(worker.worker)
app.add_typer(hook.app, name="hook")
app.add_typer(judge.app, name="judge")
app.add_typer(tokens.app, name="tokens")
app.add_typer(keys.app, name="keys")
app.add_typer(lab.app, name="lab")
app.add_typer(ledger.app, name="ledger")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"demur {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


class _AsNotices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(record.getMessage())


def run() -> None:
    # Any command may be the one that upgrades the ledger, deep inside the gate.
    ledger_log, handler = logging.getLogger("demur.store.ledger"), _AsNotices()
    ledger_log.addHandler(handler)
    ledger_log.propagate = False
    try:
        app(prog_name="demur")
    except DemurError as error:
        notice(str(error))
        sys.exit(2)
    except OSError as error:
        notice(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error))
        sys.exit(2)
    finally:
        ledger_log.removeHandler(handler)
        ledger_log.propagate = True
