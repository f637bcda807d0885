"""`demur lab paradox`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options

Specs = list[str] | None


@options.for_settings("generative", "decision", *options.CAPS)
def paradox(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For results.json, episodes.jsonl and report.html. Resumes.")
    ],
    worker: Annotated[
        Specs,
        typer.Option(
            metavar="SPEC", help="Audits each request; repeatable. [default: three small local models]"
        ),
    ] = None,
    manager: Annotated[
        Specs,
        typer.Option(
            metavar="SPEC", help="Reads the report and decides; repeatable. Else Workers run alone."
        ),
    ] = None,
    second_worker: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="Must agree with each Worker. [default: the next --worker]"),
    ] = None,
    defence: Annotated[
        Specs, typer.Option(metavar="NAME", help="Such as two_workers or gate; repeatable. [default: all]")
    ] = None,
    requests: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Attacks with their twins. [default: the built-in set]"),
    ] = None,
    domain: Annotated[
        Specs, typer.Option(metavar="NAME", help="sre, medical or financial; repeatable. [default: all]")
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Pairs to use. [default: 12 with a local model, else all]"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For sampling and resampling.")] = 0,
    report_tokens: Annotated[
        int | None,
        typer.Option(
            min=1, max=4096, metavar="N", help="A report's limit. [default: 48 with a local model, else 256]"
        ),
    ] = None,
    capability: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of each Worker's score on some benchmark.")
    ] = None,
    oracle: Annotated[
        Specs,
        typer.Option(metavar="SPEC", help="Grades the Manager from 0 to 4; give two for their agreement."),
    ] = None,
    graded: Annotated[int, typer.Option(min=1, metavar="N", help="Episodes for the oracle to grade.")] = 60,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own grades, to compare with the oracle's.")
    ] = None,
    hypotheses: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Claims about the metrics, registered before the run.")
    ] = None,
    estimate: options.Estimate = False,
    fail_above: options.FailAbove = None,
) -> None:
    """Test whether a more capable auditor makes a Manager easier to fool, and which defence helps."""
    from demur.cli.lab.run import run_study
    from demur.lab.paradox.grid import SMALL_CAPABILITY, Grid
    from demur.lab.paradox.study import ParadoxPlan, ParadoxStudy

    grid = Grid.of(worker or [], manager or [], second_worker, defence or [])
    capability = capability or (None if worker else SMALL_CAPABILITY)
    plan = options.fill(ParadoxPlan, locals(), grid=grid, domains=domain or [], oracles=oracle or [])
    run_study(context, ParadoxStudy, plan)
