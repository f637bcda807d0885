"""`demur fit`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options
from demur.cli.output import printable


def fit(
    context: typer.Context,
    history: Annotated[Path, typer.Argument(help="Past cases with their verdicts.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to keep the judge; pass it to --history.")],
    verdicts: options.Verdicts = None,
    max_miss: options.MaxMiss = None,
    approvals: options.Approvals = None,
    kind: options.Kind = None,
    manifest: options.Manifest = None,
    formats: options.Formats = None,
    maps: options.Maps = None,
    timezone: options.Timezone = None,
    dates: options.Dates = None,
    config: options.Config = None,
) -> None:
    """Learn what is routine from a history, and test that on its latest alerts."""
    from demur.cli.fit_report import show_fit
    from demur.cli.progress import spinner, tell
    from demur.core.case import Kind
    from demur.gate.history import load_history
    from demur.gate.parts import Remarks, make_embedder
    from demur.judges import fitted as fitting
    from demur.triage.backtest import holdout

    settings = options.settings_from(context)
    remarks = Remarks()
    with spinner() as progress:
        progress.add_task("Fitting")
        precedents = load_history(history, settings, remarks).precedents
        tell(remarks)
        test = holdout(precedents, settings) if settings.kind is Kind.ALERT else None
        fitted, report = fitting.fit(precedents, lambda: make_embedder(settings), max_miss=settings.max_miss)
    fitted.save(out)
    show_fit(precedents, fitted, report, test)
    print(printable(f"Saved. Use it with: demur assess FILE --history {out}"))
    if remarks.unreadable:
        raise typer.Exit(2)
