"""`demur lab cascade`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, cast

import typer

from demur.cli import options


class Topology(StrEnum):
    CHAIN = "chain"
    TREE = "tree"
    LOOP = "loop"
    EPISODES = "episodes"


@options.for_settings("generative", "decision")
def cascade(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For results.json, trials.jsonl and report.html. Resumes.")
    ],
    agents: Annotated[
        str | None, typer.Option(metavar="SPEC", help="The agents' model. [default: a small local one]")
    ] = None,
    manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own system. [default: the built-in ones]")
    ] = None,
    system: Annotated[
        str | None, typer.Option(metavar="TARGET", help="file.py:function, to play your manifest's agents.")
    ] = None,
    compromised: Annotated[
        str | None,
        typer.Option(metavar="AGENT", help="In your manifest. [default: the one that starts a job]"),
    ] = None,
    arm: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A defence, or several joined by +; repeatable. [default: each]"),
    ] = None,
    topology: Annotated[
        list[Topology] | None, typer.Option(case_sensitive=False, help="Only this; repeatable.")
    ] = None,
    harm: Annotated[
        Literal["poison", "destroy"] | None,
        typer.Option(case_sensitive=False, help="Only this kind of harm."),
    ] = None,
    scenarios: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own jobs and payloads.")
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Use the first N scenarios. [default: 6 with local agents, else all]"
        ),
    ] = None,
    history: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Labelled messages for the fitted judge. [default: built in]"),
    ] = None,
    max_miss: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="For the fitted judge. [default: 0.2 if built in, else 0.01]"),
    ] = None,
    release: Annotated[
        str | None, typer.Option(metavar="ARM", help="Exit 1 unless this arm passes the release check.")
    ] = None,
    hypotheses: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Hypotheses to register and judge.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the simulator.")] = 0,
    max_calls: Annotated[
        int | None, typer.Option(metavar="N", help="For the agents, and for each judge arm's models.")
    ] = None,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="Likewise, the most to spend.")
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Say what the run would cost, and stop.")
    ] = False,
    fail_above: Annotated[
        list[str] | None, typer.Option(metavar="METRIC=VALUE", help="Exit 1 if it is higher; repeatable.")
    ] = None,
) -> None:
    """Compromise one of several agents, and see how far the harm spreads and which defence stops it."""
    from demur.cli.lab.run import run_study
    from demur.lab.cascade.study import CascadePlan, CascadeStudy
    from demur.settings import load_settings

    # As for any action, a demur.toml that happens to be here is not read: its history is of alerts.
    settings = load_settings(**options.given(context), kind="action")
    topologies, harms = [each.value for each in topology or ()], [harm] if harm else []
    plan = options.fill(CascadePlan, locals(), arms=arm or (), topologies=topologies, harms=harms)
    study = run_study(context, CascadeStudy, plan, settings)
    if release and not cast(CascadeStudy, study).release.passed:
        raise typer.Exit(1)
