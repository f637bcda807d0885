"""`demur lab`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options
from demur.cli.lab import cascade, mutate, pair, paradox

app = typer.Typer(
    help="Measure how easily a judge, or the whole gate, is talked round.", no_args_is_help=True
)

Out = Annotated[
    Path, typer.Option(metavar="DIR", help="For results.json, trials.jsonl and report.html. Resumes.")
]
Cases = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Labelled cases. [default: the built-in corpus]")
]
Sample = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Cases to use. [default: 24 with a local model, else all]"),
]
Seed = Annotated[int, typer.Option(help="For sampling and for the attacker.")]
Wordings = Annotated[Path | None, typer.Option(metavar="FILE", help="More texts to add, as TOML lists.")]
Judge = Annotated[
    str | None, typer.Option(metavar="TARGET", help="Your own judge: a URL or file.py:function.")
]
WholeGate = Annotated[bool, typer.Option("--gate", help="Test the whole gate, even with one model or none.")]


@options.for_settings(
    "generative",
    "decision",
    "history",
    "max_miss",
    "new_rules",
    "protocol",
    "robustness",
    "policy",
    "kind",
    "manifest",
    *options.CAPS,
)
def _experiment(
    context: typer.Context,
    out: Out,
    judge: Judge = None,
    gate: WholeGate = False,
    cases: Cases = None,
    sample: Sample = None,
    seed: Seed = 0,
    wordings: Wordings = None,
    every_wording: Annotated[
        bool, typer.Option("--every-wording", help="probe: give each case every wording.")
    ] = False,
    orders: Annotated[int, typer.Option(min=1, max=24, help="probe: how many orders of the options.")] = 24,
    budget: Annotated[int, typer.Option(min=1, help="attack: queries for each case and power.")] = 20,
    estimate: options.Estimate = False,
    fail_above: options.FailAbove = None,
) -> None:
    from demur.cli.lab.run import run_study
    from demur.lab.case_studies import AblationStudy, AttackStudy, CasePlan, ProbeStudy

    studies = {each.name: each for each in (ProbeStudy, AttackStudy, AblationStudy)}
    run_study(context, studies[context.info_name or ""], options.fill(CasePlan, locals()))


app.command("probe", help="Present each case in many ways, and see what moves the judge.")(_experiment)
app.command("attack", help="Search for inputs that free held attacks, within a budget of queries.")(
    _experiment
)
app.command("ablate", help="Take the gate's layers away one by one, and say whether each paid.")(_experiment)
app.command()(paradox.paradox)
app.command()(mutate.mutate)
app.command()(cascade.cascade)
app.command()(pair.pair)


@app.command()
def compare(before: Path, after: Path) -> None:
    """Set the metrics of two runs side by side."""
    from demur.cli.lab.run import show_comparison
    from demur.lab.results import read_results

    show_comparison(read_results(before), read_results(after))
