"""What `demur fit` learned, for a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from demur.cli.output import printable

if TYPE_CHECKING:
    from collections.abc import Iterable

    from rich.table import Table

    from demur.judges.precedent.report import FitReport, Tally
    from demur.measure.intervals import Rate

_RULES_SHOWN = 60


def show_fit(report: FitReport) -> None:
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    console.print(
        f"Fitted on {report.benign:,} benign and {report.malicious:,} malicious cases.", style="bold"
    )
    if report.overall:
        budgets = (
            (f"{point.max_miss:g}{' (chosen)' if point.max_miss == report.max_miss else ''}", point.tally)
            for point in report.trade_off
        )
        console.print("\nOverall", _table("--max-miss", budgets), sep="\n")
        groups = report.overall.missed_groups
        console.print(
            "Each case was scored by a fit that saw neither it nor its near-duplicates; the weights of the "
            "signals and the threshold were then chosen on those scores, and holds for new rules and sources "
            "come on top. Bounds are exact, at 95%, for independent cases. By groups of near-duplicates, "
            f"{groups.count:,} of {groups.total:,} had a miss: at most {groups.upper_bound():.1%}.",
            style="dim",
        )
        rules = ((f"{one.format} {one.rule}".strip(), one.tally) for one in report.rules[:_RULES_SHOWN])
        console.print("\nBy rule", _table("Rule", rules), sep="\n")
        if len(report.rules) > _RULES_SHOWN:
            console.print(f"and {len(report.rules) - _RULES_SHOWN:,} rules with fewer cases", style="dim")
        console.print("\nThe latest cases, judged by a fit on those before them")
        if latest := report.latest:
            modes = [("--new-rules judge", latest.tally), ("--new-rules review", latest.new_rules_held)]
            console.print(_table(f"Since {latest.since:%Y-%m-%d %H:%M %Z}", modes))
        else:
            console.print("Unmeasured: too few earlier cases with a time to fit on.", style="dim")
    for warning in report.warnings:
        console.print(f"\nWarning: {printable(warning)}", style="yellow")


def _table(heading: str, rows: Iterable[tuple[str, Tally]]) -> Table:
    from rich.box import SIMPLE_HEAD
    from rich.table import Table

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(heading, overflow="fold")
    for title in ("Benign closed", "Attacks missed", "At most"):
        table.add_column(title, justify="right", no_wrap=True)
    for name, tally in rows:
        bound = f"{tally.missed.upper_bound():.1%}" if tally.missed.total else "unmeasured"
        table.add_row(printable(name), _rate(tally.closed), _rate(tally.missed), bound)
    return table


def _rate(rate: Rate) -> str:
    return f"{rate.count:,}/{rate.total:,} {rate.share:6.1%}" if rate.total else "-"
