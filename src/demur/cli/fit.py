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
    """Fit the precedent judge, and report what it would close and miss."""
    from demur.cli.fit_report import show_fit
    from demur.cli.progress import spinner, tell
    from demur.gate.history import load_history
    from demur.gate.parts import Remarks, make_embedder
    from demur.judges import fitted as fitting

    settings = options.settings_from(context)
    remarks = Remarks()
    with spinner() as progress:
        progress.add_task("Fitting")
        precedents = load_history(history, settings, remarks).precedents
        tell(remarks)
        fitted, report = fitting.fit(precedents, lambda: make_embedder(settings), max_miss=settings.max_miss)
    fitted.save(out)
    if report:
        show_fit(report)
    print(printable(f"Saved. Use it with: demur assess FILE --history {out}"))
    if remarks.unreadable:
        raise typer.Exit(2)
