"""`demur backtest`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options
from demur.cli.output import notice

_FORMAT = 1


@options.for_settings(
    "verdicts", "max_miss", "new_rules", "policy", "approvals", *options.LISTS, *options.READING
)
def backtest(
    context: typer.Context,
    history: Annotated[Path, typer.Argument(help="Past alerts with their verdicts.")],
    delay: Annotated[
        str,
        typer.Option(metavar="TIME", help="How long a held alert waits for its verdict, such as 30m or 1d."),
    ] = "1h",
    as_json: options.Json = False,
) -> None:
    """Replay a history in time order, and show what would have been closed and missed."""
    import msgspec

    from demur.cli.alerts.backtest_report import show_backtest
    from demur.cli.terminal import spinner, tell
    from demur.core.errors import ConfigurationError
    from demur.files.reading.documents import Warnings
    from demur.files.times import parse_duration
    from demur.gate.policy import Policy
    from demur.judges.fitted import Fitted
    from demur.kinds.alerts import backtest as replay
    from demur.kinds.alerts.history.loading import load_history
    from demur.kinds.alerts.lists.matching import load_lists

    settings, wait, warnings = options.settings_from(context), parse_duration(delay), Warnings()
    if not settings.kind.is_event:
        raise ConfigurationError(f"only alerts can be backtested, and the settings name {settings.kind}s")
    if Fitted.is_in(history):
        raise ConfigurationError(f"{history} is a fitted judge; give the history that it was fitted on")
    with spinner("Replaying"):
        lists = load_lists(settings, warnings)
        precedents = load_history(history, settings, warnings).precedents
        tell(warnings)
        results = replay.backtest(precedents, settings, Policy.load(settings.policy), wait, lists)
    if untimed := len(precedents) - results.alerts:
        notice(f"left out {untimed:,} alerts with no time")
    if settings.max_miss is not None:
        notice(f"every alert is held until the verdicts so far support --max-miss {settings.max_miss:g}")
    if as_json:
        head = {"format": _FORMAT, "delay_seconds": wait.total_seconds(), "untimed": untimed}
        head["miss_rate_measured"] = results.miss_rate_measured
        print(msgspec.json.encode(head | msgspec.structs.asdict(results)).decode())
    else:
        show_backtest(results, delay.strip())
    if warnings.unreadable:
        raise typer.Exit(2)
