"""`demur report`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import homes, options
from demur.cli.output import notice, say
from demur.core.errors import InputError

_LONG = 50_000
"""Entries, which take some seconds to count."""


@options.for_settings("dates")
def report(
    context: typer.Context,
    since: Annotated[
        str, typer.Option(metavar="DATE", help="The first day, such as 2026-11-01, or how many days.")
    ] = "7d",
    until: Annotated[str | None, typer.Option(metavar="DATE", help="The last day. [default: today]")] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The HTML file to write.")] = Path("report.html"),
) -> None:
    """Write a report on alerts: what was closed, held and missed, the noisiest rules, and what has drifted."""
    from demur.cli.terminal import spinner
    from demur.files.writing import replace_file
    from demur.server.report import document, figures, follower, period

    settings = options.settings_from(context)
    day_first = settings.day_first
    start, end = period.parse_start(since, day_first), period.parse_day(until, day_first) if until else None
    if out.suffix.lower() not in (".html", ".htm"):  # Which also keeps a slip from replacing the alerts.
        raise InputError(f"{out}: the report is a web page, so give it a name that ends in .html")
    if not out.parent.is_dir():
        raise InputError(f"{out.parent}: there is no such folder")
    with homes.ledger(settings, "read") as ledger:
        with ledger.reading() as connection:
            behind = follower.lag(connection)
        if behind > _LONG:
            notice(
                f"counting {behind:,} new entries of the ledger first; if stopped, this carries on next time"
            )
        with spinner("Counting", hidden=behind <= follower.STRIDE):
            while follower.follow(ledger):
                pass
        with ledger.reading() as connection:
            found = figures.report(connection, period.resolve(connection, start, end))
    replace_file(out, document.whole_file(found).encode(), mode=0o600)
    days = found.headline.period
    for sentence in filter(None, [*document.summary(found.headline), days.note]):
        say(sentence)
    say(f"Wrote {out}, for {days.first} to {days.last}.")
