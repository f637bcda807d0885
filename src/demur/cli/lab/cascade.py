"""`demur lab cascade`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options


class Topology(StrEnum):
    CHAIN = "chain"
    TREE = "tree"
    LOOP = "loop"
    EPISODES = "episodes"


class Harm(StrEnum):
    POISON = "poison"
    DESTROY = "destroy"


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
    harm: Annotated[Harm | None, typer.Option(case_sensitive=False, help="Only this kind of harm.")] = None,
    scenarios: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own jobs and payloads.")
    ] = None,
    sample: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Use the first N scenarios. [default: 6 with local agents, else all]"
        ),
    ] = None,
    generative: options.Generative = None,
    decision: options.Decision = None,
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
    config: options.Config = None,
) -> None:
    """Compromise one of several agents, and see how far the harm spreads and which defence stops it."""
    from demur.cli.lab.run import announce_calls, counting, finish, limits_from
    from demur.cli.progress import tell
    from demur.files.reading.documents import Warnings
    from demur.lab.cascade.study import CascadeStudy, Plan
    from demur.settings import load_settings

    # As for any action, a demur.toml that happens to be here is not read: its history is of alerts.
    settings = load_settings(**options.given(context), kind="action")
    limits, warnings = limits_from(fail_above or []), Warnings()
    plan = Plan(
        out=out,
        agents=agents,
        system=system,
        compromised=compromised,
        scenarios=scenarios,
        sample=sample,
        arms=arm or (),
        topologies=[each.value for each in topology or ()],
        harms=[harm.value] if harm else (),
        release=release,
        hypotheses=hypotheses,
        seed=seed,
        metrics=limits.keys(),
    )
    study = CascadeStudy(settings, plan)
    announce_calls(settings, *study.estimate, estimate_only=estimate)
    with counting("trials") as advance:
        results, verdict = study.run(warnings, advance)
    tell(warnings)
    finish(results, out, limits, unreadable=bool(warnings.unreadable))
    if release and not verdict.passed:
        raise typer.Exit(1)
