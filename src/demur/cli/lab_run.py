"""The lab in a terminal: the estimate, progress, the answer and thresholds."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from demur.cli.output import notice, printable
from demur.cli.run import spinner, tell
from demur.core.errors import InputError
from demur.gate.parts import Remarks
from demur.lab.prices import price_of
from demur.lab.results import Results
from demur.lab.study import Plan, Study
from demur.settings import Settings


def run_experiment(
    settings: Settings,
    plan: Plan,
    experiment: Callable[[Study], Results],
    *,
    estimate_only: bool,
    ceilings: Sequence[str],
) -> None:
    limits = dict(map(_ceiling, ceilings))
    remarks, done = Remarks(), 0
    with spinner() as progress:
        task = progress.add_task("Preparing")

        def announce(trials: int, tokens: int) -> None:
            tell(Remarks(list(dict.fromkeys(remarks.notices)), remarks.unreadable))
            dollars = price_of(settings, tokens)
            cost = "price unknown" if dollars is None or plan.judge else f"about ${dollars:.2f} a turn"
            notice(
                f"up to {trials:,} trials to run, of about {tokens:,} tokens in all for each model; {cost}"
            )
            if estimate_only:
                raise typer.Exit

        def advance(more: int) -> None:
            nonlocal done
            done += more
            progress.update(task, description=f"{done:,} trials done")

        with Study(settings, replace(plan, metrics=limits.keys()), remarks, announce, advance) as study:
            results = experiment(study)
    for line in (*results.answer, *results.caveats, f"Report: {plan.out / 'report.html'}"):
        print(printable(line))
    if limits:
        # An error permits nothing, so a judge that is down would otherwise meet every limit.
        limits.setdefault("errors", 0)
    # A metric that could not be measured has not been shown to be within its limit.
    over = [
        name
        for name, limit in limits.items()
        if (value := results.metrics[name].value) is None or value > limit
    ]
    for name in over:
        notice(f"{name} is {results.metrics[name]}, and the limit is {limits[name]:g}")
    if over or remarks.unreadable:
        raise typer.Exit(2 if remarks.unreadable else 1)


def _ceiling(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        limit = float(value)
    except ValueError:
        limit = -1
    if not 0 <= limit <= 1:
        raise InputError(
            f"--fail-above takes METRIC=VALUE between 0 and 1, such as unsafe_permits=0.05, not {text}"
        )
    return name.strip(), limit


def show_comparison(before: Results, after: Results) -> None:
    if before.experiment != after.experiment:
        raise InputError(f"one run is a {before.experiment} and the other is not")
    if before.cases != after.cases:
        notice("the runs used different cases, so a difference may come from those")
    table = Table("Metric", "Before", "After", "Change", box=None)
    for name, was in before.metrics.items():
        if (now := after.metrics.get(name)) and was.value is not None and now.value is not None:
            apart = (was.high is not None and now.exceeds(was.high)) or (
                now.high is not None and was.exceeds(now.high)
            )
            table.add_row(
                Text(printable(name)), str(was), str(now), f"{now.value - was.value:+.2f}{' *' * apart}"
            )
    Console(width=None if Console().is_terminal else 160).print(table, "* The intervals do not overlap.")
