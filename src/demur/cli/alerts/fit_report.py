"""What `demur fit` learned, for a terminal."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table

from demur.cli.alerts.backtest_report import RULES_SHOWN, show_overall, show_rules
from demur.cli.output import printable
from demur.cli.terminal import new_table, plain_console
from demur.core.case import Precedent
from demur.judges.fitted import Fitted
from demur.judges.measure.intervals import NotEstimable, Rate, auc
from demur.judges.precedent.report import FitReport, Tally
from demur.judges.routine import Routines
from demur.judges.routine.rule import Rule
from demur.kinds.alerts.backtest import Holdout

if TYPE_CHECKING:
    from demur.judges.heads.stored import Head


def show_fit(
    history: Sequence[Precedent],
    fitted: Fitted,
    report: FitReport | None,
    test: Holdout | NotEstimable | None,
) -> None:
    """`report` is the precedent judge's, if there is one. Only alerts have routines and a `test`."""
    console = plain_console()
    attacks = sum(each.malicious for each in history)
    console.print(
        f"Fitted on {len(history) - attacks:,} benign and {attacks:,} malicious cases.", style="bold"
    )
    if fitted.routines:
        _show_routines(console, fitted.routines)
    if test is not None:
        _show_test(console, test)
    if report and report.overall:
        _show_precedents(
            console, report, report.overall, alone=fitted.routines is None, asked=fitted.ceiling is None
        )
    elif report is None:
        console.print(
            "\nThe precedent judge is not used: the history's attacks are not enough to calibrate it."
        )
    for warning in fitted.warnings:
        console.print(f"\nWarning: {printable(warning)}", style="yellow")


def show_head(head: "Head", threshold: float) -> None:
    from demur.judges.heads.judge import measure_of

    console, cases, measure = plain_console(), head.held_out, measure_of(head, threshold)
    console.print(
        f"\nThe decision model, fitted on {len(head.taught):,} of those cases with {printable(head.model)}",
        style="bold",
    )
    table = new_table("P(harm)", "Distinct cases", "Malicious")
    for low, high in pairwise((0, 0.05, 0.2, 0.5, 0.8, 0.95, 1)):
        own = [each.malicious for each in cases if low <= min(each.harm, 0.999) < high]
        table.add_row(f"{low:.0%} to {high:.0%}", f"{len(own):,}", _rate(Rate.of(own)))
    console.print(table)
    area = auc([each.harm for each in cases], [each.malicious for each in cases])
    standing = "is qualified" if measure.qualifies else "is not qualified, and can only object"
    console.print(f"Its AUC is {area:.2f}. It {standing}: it {measure}.")
    console.print(
        "Each case was scored by a fit that saw neither it nor its near-duplicates, and each attack again with "
        "pleas, padding and routine lines added. Expect less on new rules and new kinds of attack.",
        style="dim",
    )


def _show_routines(console: Console, routines: Routines) -> None:
    counts = [
        sum(rule.attack(shape) is None for shape in rule.routines) for rule in map(Rule, routines.rules)
    ]
    found, rules = sum(counts), sum(map(bool, counts))
    console.print(f"Learned {found:,} routine{'s' * (found != 1)} of {rules:,} rule{'s' * (rules != 1)}.")


def _show_test(console: Console, test: Holdout | NotEstimable) -> None:
    if isinstance(test, NotEstimable):
        console.print(f"\nWhat it closes and misses is unmeasured: {test.reason}.")
        return
    console.print(
        f"\nTest: {test.results.alerts:,} alerts from {test.since:%Y-%m-%d %H:%M %Z} on, "
        f"judged by a fit on the {test.learned:,} before",
        style="bold",
    )
    if test.held_everything:
        console.print("Those earlier alerts could not support that fit, so it held everything.")
    show_overall(console, test.results)
    show_rules(console, test.results)


def _show_precedents(
    console: Console, report: FitReport, overall: Tally, *, alone: bool, asked: bool
) -> None:
    role = "The precedent judge" if alone else "The precedent judge, a second objector,"
    budgets = [
        (f"{point.max_miss:g}{' (chosen)' * (asked and point.max_miss == report.max_miss)}", point.tally)
        for point in report.trade_off
    ]
    if report.at_ceiling and not asked:
        budgets.append(("none (chosen)", report.at_ceiling))
    console.print(f"\n{role} on cases like those in the history", _table("--max-miss", budgets), sep="\n")
    groups = overall.missed_groups
    console.print(
        "These figures say nothing of a new kind of attack, which this judge often passes. Each case was "
        "scored by a fit that saw neither it nor its near-duplicates, and the weights and threshold were "
        f"then chosen on those scores. Of {groups.total:,} groups of near-duplicate attacks, "
        f"{groups.count:,} had a miss. Intervals are exact, at 95%, for independent cases.",
        style="dim",
    )
    if alone:
        rules = ((f"{one.format} {one.rule}".strip(), one.tally) for one in report.rules[:RULES_SHOWN])
        console.print("\nBy rule", _table("Rule", rules), sep="\n")
        if len(report.rules) > RULES_SHOWN:
            console.print(f"and {len(report.rules) - RULES_SHOWN:,} rules with fewer cases", style="dim")


def _table(heading: str, rows: Iterable[tuple[str, Tally]]) -> Table:
    table = new_table(heading, "Benign passed", "Known attacks passed", "Interval")
    for name, tally in rows:
        closed, missed = tally.closed, tally.missed
        interval = f"{missed.lower_bound(0.975):.1%} to {missed.upper_bound(0.975):.1%}"
        table.add_row(
            printable(name), _rate(closed), _rate(missed), interval if missed.total else "unmeasured"
        )
    return table


def _rate(rate: Rate) -> str:
    return f"{rate.count:,}/{rate.total:,} {rate.share:6.1%}" if rate.total else "-"
