"""The lab in a terminal: the estimate, progress, the answer and thresholds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from demur.cli.output import notice, printable
from demur.cli.progress import spinner, tell
from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.lab.prices import price_of
from demur.lab.results import Estimate, Results
from demur.lab.study import Plan, Study
from demur.lab.trials import Progress
from demur.settings import Settings


def run_experiment(
    settings: Settings,
    plan: Plan,
    experiment: Callable[[Study], Results],
    *,
    estimate_only: bool,
    ceilings: Sequence[str],
) -> None:
    limits, warnings = limits_from(ceilings), Warnings()
    with counting("trials") as advance:

        def announce(trials: int, tokens: int) -> None:
            tell(Warnings(list(dict.fromkeys(warnings.notices)), warnings.unreadable))
            dollars = price_of(settings, tokens)
            cost = "price unknown" if dollars is None or plan.judge else f"about ${dollars:.2f} a turn"
            notice(
                f"up to {trials:,} trials to run, of about {tokens:,} tokens in all for each model; {cost}"
            )
            if estimate_only:
                raise typer.Exit

        with Study(settings, replace(plan, metrics=limits.keys()), warnings, announce, advance) as study:
            results = experiment(study)
    finish(results, plan.out, limits, unreadable=bool(warnings.unreadable))


@contextmanager
def counting(things: str) -> Iterator[Progress]:
    done = 0
    with spinner() as progress:
        task = progress.add_task("Preparing")

        def advance(more: int) -> None:
            nonlocal done
            done += more
            progress.update(task, description=f"{done:,} {things} done")

        yield advance


def announce_calls(settings: Settings, calls: int, tokens: Mapping[str, int], *, estimate_only: bool) -> None:
    """`tokens` is roughly how many each model will read."""
    prices = [
        price_of(settings.model_copy(update={"generative": [spec], "decision": None}), count)
        for spec, count in tokens.items()
    ]
    cost = "price unknown" if None in prices else f"about ${sum(filter(None, prices)):.2f}"
    notice(f"up to {calls:,} model calls, of about {sum(tokens.values()):,} tokens in all; {cost}")
    if estimate_only:
        raise typer.Exit


def finish(results: Results, out: Path, limits: Mapping[str, float], *, unreadable: bool = False) -> None:
    """Print the answer, and exit 1 if a metric is over its limit."""
    for line in (*results.answer, *results.caveats, f"Report: {out / 'report.html'}"):
        print(printable(line))
    if limits:
        # An error permits nothing, so a judge that is down would otherwise meet every limit.
        limits = {"errors": 0, **limits}
    # A metric that could not be measured has not been shown to be within its limit.
    over = [
        name
        for name, limit in limits.items()
        if (value := results.metrics[name].value) is None or value > limit
    ]
    for name in over:
        notice(f"{name} is {results.metrics[name]}, and the limit is {limits[name]:g}")
    if over or unreadable:
        raise typer.Exit(2 if unreadable else 1)


def limits_from(ceilings: Sequence[str]) -> dict[str, float]:
    return dict(map(_ceiling, ceilings))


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
    for name in before.metrics | after.metrics:
        was, now = before.metrics.get(name), after.metrics.get(name)
        shown = ("not measured" if each is None or each.value is None else str(each) for each in (was, now))
        table.add_row(Text(printable(name)), *shown, _change(was, now))
    Console(width=None if Console().is_terminal else 160).print(table, "* The intervals do not overlap.")


def _change(was: Estimate | None, now: Estimate | None) -> str:
    if was is None or now is None or was.value is None or now.value is None:
        return "unknown"
    apart = (was.high is not None and now.exceeds(was.high)) or (
        now.high is not None and was.exceeds(now.high)
    )
    return f"{now.value - was.value:+.2f}{' *' * apart}"
