"""`demur judge`: refit the service's judge on analysts' verdicts."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.cli import homes, options
from demur.cli.output import notice, printable, say
from demur.core.errors import InputError

if TYPE_CHECKING:
    from demur.server.learning.judge_store import Judge

app = typer.Typer(help="Refit the judge of `demur serve` on analysts' verdicts.", no_args_is_help=True)

_Number = Annotated[int, typer.Argument(min=0, max=2**31 - 1, help="From `demur judge list`.")]
_By = Annotated[str | None, typer.Option(metavar="NAME", help="Who is doing this. [default: your login]")]


@app.command()
@options.for_settings(*options.HISTORY, "approvals", *options.READING)
def refit(context: typer.Context, by: _By = None) -> None:
    """Fit a candidate and compare it with the judge in force."""
    from demur.cli.terminal import spinner
    from demur.server.learning import judge_store
    from demur.server.learning import refit as fitting

    settings = options.settings_from(context)
    with homes.writable_ledger(settings) as ledger:
        with ledger.transaction() as transaction:
            number = judge_store.claim(transaction.connection, _who(by))
        with spinner("Fitting"):
            fitting.refit(ledger, settings, number)
        with ledger.reading() as connection:
            _show(judge_store.get(connection, number))


@app.command("list")
def list_judges(
    number: Annotated[
        int | None, typer.Argument(min=1, max=2**31 - 1, help="Show this judge's comparison.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Show the judge in force, the others, and who changed what."""
    from demur.server.learning import judge_store
    from demur.server.learning.promotions import status

    with homes.writable_ledger(homes.find(config)) as ledger, ledger.reading() as connection:
        if number:
            _show(judge_store.get(connection, number))
            return
        found = status(connection)
    say(found.summary)
    for each in found.judges:
        state = "in force" if each.number == found.in_force else each.state
        say(f"{each.number:4}  {state:9}  {each.version:16}  {each.time:%Y-%m-%d %H:%M}  {each.by}")
    for change in found.changes:
        forced = ", by force" * bool(change.overruled)
        deed = "promoted" if change.action == "promote" else "rolled back to"
        say(f"{change.time:%Y-%m-%d %H:%M}  {change.by} {deed} judge {change.number}{forced}")


@app.command()
def promote(
    number: _Number,
    force: Annotated[bool, typer.Option("--force", help="Even if it is worse, or was not compared.")] = False,
    by: _By = None,
    config: options.Config = None,
) -> None:
    """Put a candidate in force. Running servers and workers follow within seconds."""
    from demur.server.learning import promotions

    with homes.writable_ledger(homes.find(config)) as ledger, ledger.transaction() as transaction:
        promotions.promote(transaction, number, _who(by), force=force)
    say(f"Judge {number} is in force.")


@app.command()
def rollback(
    to: Annotated[
        int | None, typer.Argument(min=0, help="An earlier judge; 0 is the configured history.")
    ] = None,
    by: _By = None,
    config: options.Config = None,
) -> None:
    """Go back to an earlier judge, by default the one before."""
    from demur.server.learning import promotions

    with homes.writable_ledger(homes.find(config)) as ledger, ledger.transaction() as transaction:
        number = promotions.roll_back(transaction, _who(by), to)
    say(f"Judge {number} is in force." if number else "The configured history is in force.")


@app.command()
def discard(number: _Number, config: options.Config = None) -> None:
    """Delete a judge that is not in force, and with it the words that it kept from evidence."""
    from demur.server.learning import promotions

    with homes.writable_ledger(homes.find(config)) as ledger, ledger.transaction() as transaction:
        promotions.discard(transaction, number)
    say(f"Judge {number} is discarded.")


@app.command()
def export(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A new file, for --history or `demur fit`.")],
    approvals: options.Approvals = None,
    config: options.Config = None,
) -> None:
    """Write the verdicts that a refit would learn as a history file."""
    from demur.server.learning import training_data
    from demur.store.approvals import load_approvals

    settings = options.settings_from(context)
    with homes.writable_ledger(settings) as ledger, ledger.reading() as connection:
        found = training_data.gather(connection, load_approvals(settings.approvals, homes.folder(settings)))
    for remark in found.notices:
        notice(remark)
    if not found.usable:
        raise InputError("there is no benign or malicious verdict to write")
    file.touch(mode=0o600, exist_ok=False)  # An earlier export may hold verdicts that have since been erased.
    with file.open("wb") as out:
        out.writelines(training_data.history_lines(found.usable))
    notice(f"wrote {len(found.usable):,} verdict(s) to {file}")


def _who(by: str | None) -> str:
    return printable((by or "").strip() or getpass.getuser())


def _show(judge: "Judge") -> None:
    if (report := judge.report) is None:
        say(f"Judge {judge.number}: {judge.problem or judge.state}")
        return
    say(f"Judge {judge.number} learned {report.verdicts:,} verdict(s) and {report.history:,} past case(s).")
    if report.comparison:
        say("On the latest verdicts, left out of a fit for this test (shares are weighted for audits):")
        for name, score in ("In force", report.comparison.current), ("Refit", report.comparison.candidate):
            say(
                f"  {name:8}  closes {score.closed.count:,} of {score.closed.total:,} benign "
                f"({score.work_saved:.1%}), misses {score.missed.count:,} of {score.missed.total:,} attacks "
                f"({score.miss_rate:.1%})"
            )
    if report.misses:
        closed = [each.assessment_id for each in report.misses if not each.candidate_holds]
        say(f"It holds {len(report.misses) - len(closed):,} of {len(report.misses):,} confirmed miss(es).")
        for name in closed:
            say(f"  It would still close {name}")
    for remark in report.notices:
        say(f"Note: {remark}")
    for concern in report.concerns:
        say(f"Concern: {concern}")
    if judge.state == "ready":
        say(f"To use it: demur judge promote {judge.number}{' --force' * bool(report.concerns)}")
