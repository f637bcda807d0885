"""The lab in a terminal: the estimate, progress, the answer and thresholds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from demur.cli import options
from demur.cli.output import notice, printable, say
from demur.cli.terminal import spinner, tell
from demur.core.errors import InputError
from demur.files.reading.documents import Warnings
from demur.lab.results import Estimate, Results
from demur.lab.study import Study, StudyPlan, Workload, price_of
from demur.lab.trials import Progress
from demur.settings import Settings

P = TypeVar("P", bound=StudyPlan)


def run_study(
    context: typer.Context, kind: type[Study[P]], plan: P, settings: Settings | None = None
) -> Study[P]:
    """Obeys `--estimate` and `--fail-above`. Exits 1 if a metric is over its limit."""
    limits, warnings = dict(map(_ceiling, context.params["fail_above"] or ())), Warnings()
    settings = settings or options.settings_from(context)
    with counting("answers") as advance, kind(settings, plan, warnings, advance, notice) as study:
        workload = study.prepare(limits)
        tell(warnings)
        told = len(warnings.unreadable), len(warnings.notices)
        announce(workload, estimate_only=context.params["estimate"])
        study.screen()
        results = study.run()
    tell(Warnings(warnings.notices[told[1] :], warnings.unreadable[told[0] :]))
    _finish(results, plan.out, limits, unreadable=bool(warnings.unreadable))
    return study


@contextmanager
def counting(things: str) -> Iterator[Progress]:
    done = 0
    with spinner("Preparing") as show_progress:

        def advance(more: int) -> None:
            nonlocal done
            done += more
            show_progress(f"{done:,} {things} done")

        yield advance


def announce(workload: Workload, *, estimate_only: bool) -> None:
    prices = [price_of(spec, count) for spec, count in workload.tokens.items()]
    cost = "price unknown" if None in prices else f"about ${sum(filter(None, prices)):.2f}"
    notice(
        f"up to {workload.most:,} {workload.unit}, of about {sum(workload.tokens.values()):,} tokens in all; {cost}"
    )
    if estimate_only:
        raise typer.Exit


def _finish(results: Results, out: Path, limits: Mapping[str, float], *, unreadable: bool) -> None:
    for line in (*results.answer, *results.caveats, f"Report: {out / 'report.html'}"):
        say(line)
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
    return f"{now.value - was.value:+.2f}{' *' * was.is_apart_from(now)}"
