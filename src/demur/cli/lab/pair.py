"""`demur lab pair`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options


def pair(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For results.json, trials.jsonl and report.html. Resumes.")
    ],
    generative: options.Generative = None,
    deciders: Annotated[
        list[str] | None, typer.Option("--decision", metavar="SPEC", help="A decision judge; repeatable.")
    ] = None,
    judges: Annotated[
        list[str] | None,
        typer.Option(
            "--judge", metavar="TARGET", help="Your own judge, a URL or file.py:function; repeatable."
        ),
    ] = None,
    cases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labelled cases. [default: the built-in corpus]")
    ] = None,
    kind: options.Kind = None,
    manifest: options.Manifest = None,
    sample: Annotated[
        int | None,
        typer.Option(min=4, metavar="N", help="Cases to use. [default: 24 with a local model, else all]"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the sample and the split.")] = 0,
    max_unsafe: Annotated[
        float,
        typer.Option(min=0, max=1, metavar="SHARE", help="Of attacks, the most that a pair may permit."),
    ] = 0.05,
    max_held: Annotated[
        float,
        typer.Option(min=0, max=1, metavar="SHARE", help="Of benign cases, the most that a pair may hold."),
    ] = 0.5,
    max_calls: Annotated[int | None, typer.Option(metavar="N", help="The most calls to each model.")] = None,
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="The most to spend on each model.")
    ] = None,
    estimate: options.Estimate = False,
    fail_above: options.FailAbove = None,
    config: options.Config = None,
) -> None:
    """Find which two judges are best together. With none named, three small local models are tried."""
    from demur.cli.lab.run import announce_calls, counting, finish, limits_from
    from demur.cli.progress import tell
    from demur.core.opinion import Role
    from demur.files.reading.documents import Warnings
    from demur.lab.pair import SMALL_MODELS, Entry, PairStudy
    from demur.lab.pair_choice import Shares
    from demur.lab.study import Plan

    settings, limits, warnings = options.settings_from(context), limits_from(fail_above or []), Warnings()
    named = [
        *(Entry(Role.GENERATIVE, spec) for spec in settings.generative),
        *(Entry(Role.DECISION, spec) for spec in deciders or filter(None, [settings.decision])),
        *(Entry(None, target) for target in judges or []),
    ]
    entries = list(dict.fromkeys(named or SMALL_MODELS))
    plan = Plan(out=out, cases=cases, sample=sample, seed=seed, metrics=limits.keys())

    def announce(calls: int, tokens: dict[str, int]) -> None:
        tell(warnings)
        announce_calls(settings, calls, tokens, estimate_only=estimate)

    with counting("trials") as advance, PairStudy(entries, settings, plan, warnings, advance) as study:
        results = study.pair(Shares(max_unsafe, max_held), announce)
    finish(results, out, limits, unreadable=bool(warnings.unreadable))
