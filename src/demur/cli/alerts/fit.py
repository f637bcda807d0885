"""`demur fit`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options
from demur.cli.output import say


@options.for_settings(
    "verdicts", "max_miss", "approvals", "kind", "manifest", *options.LISTS, *options.READING
)
def fit(
    context: typer.Context,
    history: Annotated[Path, typer.Argument(help="Past cases with their verdicts.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to keep the judge; pass it to --history.")],
    base: Annotated[
        str | None,
        typer.Option(
            "--decision",
            metavar="local:NAME",
            help="Also fit a decision model, on this model's hidden states.",
        ),
    ] = None,
) -> None:
    """Learn what is routine from a history, and test that on its latest alerts."""
    from demur import kinds
    from demur.cli.alerts.fit_report import show_fit, show_head
    from demur.cli.terminal import spinner, tell
    from demur.files.reading.documents import Warnings
    from demur.gate.policy import Policy
    from demur.judges import fitted as fitting
    from demur.judges.from_history import make_embedder
    from demur.kinds.alerts.backtest import holdout
    from demur.kinds.interface import refuse_unused_lists

    settings = options.settings_from(context)
    refuse_unused_lists(settings)
    kind, warnings = kinds.of(settings.kind), Warnings()
    with spinner("Fitting"):
        lists = kind.lists(settings, warnings)
        precedents = kind.history(history, settings, warnings)
        tell(warnings)
        head = None
        if base is not None:
            from demur.judges.heads.fitting import fit_head, open_base

            head = fit_head(precedents, kind.briefing, open_base(base))
        test = (
            holdout(precedents, settings, Policy.load(settings.policy), lists)
            if settings.kind.is_event
            else None
        )
        fitted, report = fitting.fit(precedents, lambda: make_embedder(settings), max_miss=settings.max_miss)
    fitted.save(out)
    show_fit(precedents, fitted, report, test)
    say(f"Saved. Use it with: demur assess FILE --history {out}")
    if head is not None:
        head.save(out)
        show_head(head, settings.pass_threshold)
        say(f"Saved. Use it with: demur assess FILE --kind {settings.kind} --decision fitted:{out}")
    if warnings.unreadable:
        raise typer.Exit(2)
