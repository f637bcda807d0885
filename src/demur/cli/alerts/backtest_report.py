"""A backtest's results, for a terminal."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table

from demur.cli.output import printable
from demur.cli.terminal import new_table, plain_console
from demur.kinds.alerts.backtest.results import EPISODES_NEEDED, Comparison, Results, Share, Tally

RULES_SHOWN = 60

_MEASURES = ("Benign closed", "Attacks closed", "Episodes missed")


def show_backtest(results: Results, delay: str) -> None:
    console = plain_console()
    console.print(f"Replayed {results.alerts:,} alerts in time order, from no knowledge.", style="bold")
    console.print(f"A held alert got its verdict after {delay}. A closed one taught nothing.\n")
    show_overall(console, results)
    console.print("\nBy day", _rows("Day", ((str(each.day), each) for each in results.days)), sep="\n")
    show_rules(console, results)


def show_overall(console: Console, results: Results) -> None:
    table = new_table("", "demur", "Rule suppression")
    both = _shares(results.overall.demur), _shares(results.overall.suppression)
    for measure, *shares in zip(_MEASURES, *both, strict=True):
        table.add_row(measure, *map(_with_interval, shares))
    console.print(table)
    if not results.miss_rate_measured:
        episodes = results.overall.demur.episodes_missed.total
        found = f"{episodes} attack episode{'s' * (episodes > 1)}" if episodes else "no attack"
        console.print(
            f"The miss rate is unmeasured: the test has {found}, and needs {EPISODES_NEEDED} episodes."
        )
    console.print(
        "Intervals are 95%. An episode is a run of attacks on one target, missed if all of it was closed. "
        "Suppression closes any rule with a benign verdict and no malicious one.",
        style="dim",
    )


def show_rules(console: Console, results: Results) -> None:
    """A rule that let an attack through is shown, however quiet it is."""
    rules = [
        (f"{each.format} {each.rule}".strip(), each)
        for place, each in enumerate(results.rules)
        if place < RULES_SHOWN or each.demur.attacks_closed.count
    ]
    console.print("\nBy rule", _rows("Rule", rules), sep="\n")
    if hidden := len(results.rules) - len(rules):
        console.print(f"and {hidden:,} rules with fewer alerts", style="dim")


def _rows(heading: str, rows: Iterable[tuple[str, Comparison]]) -> Table:
    table = new_table(heading, *(measure.replace(" ", "\n") for measure in _MEASURES))
    table.caption, table.caption_justify = "In brackets: rule suppression.", "left"
    for name, each in rows:
        pairs = zip(_shares(each.demur), _shares(each.suppression), strict=True)
        cells = (
            f"{own.count:,}/{own.total:,} ({other.count:,})" if own.total else "-" for own, other in pairs
        )
        table.add_row(printable(name), *cells)
    return table


def _shares(tally: Tally) -> tuple[Share, ...]:
    return tally.benign_closed, tally.attacks_closed, tally.episodes_missed


def _with_interval(share: Share) -> str:
    if not share.total:
        return "-"
    counts = f"{share.count:,}/{share.total:,}"
    if share.interval is None:
        return counts
    low, high = share.interval
    return f"{counts} {share.count / share.total:.1%}\n({low:.1%} to {high:.1%})"
