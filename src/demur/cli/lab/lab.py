"""`demur lab`: each experiment's options, and the plan that they make."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, cast

import typer

from demur.cli import options
from demur.cli.lab import mutate

app = typer.Typer(
    help="Measure how easily a judge, or the whole gate, is talked round.", no_args_is_help=True
)

Out = Annotated[
    Path, typer.Option(metavar="DIR", help="For results.json, trials.jsonl and report.html. Resumes.")
]
Cases = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Labelled cases. [default: the built-in corpus]")
]
Anyway = Annotated[bool, typer.Option("--anyway", help="Go on even if the models fail the screening.")]
Specs = list[str] | None


class Topology(StrEnum):
    CHAIN = "chain"
    TREE = "tree"
    LOOP = "loop"
    EPISODES = "episodes"


@options.for_settings(
    "generative",
    "decision",
    "history",
    "max_miss",
    "new_rules",
    "protocol",
    "robustness",
    "qualify_on",
    "policy",
    "kind",
    "manifest",
    *options.CAPS,
)
def _experiment(
    context: typer.Context,
    out: Out,
    judge: Annotated[
        str | None, typer.Option(metavar="TARGET", help="Your own judge: a URL or file.py:function.")
    ] = None,
    gate: Annotated[
        bool, typer.Option("--gate", help="Test the whole gate, even with one model or none.")
    ] = False,
    cases: Cases = None,
    sample: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Cases to use. [default: 24 with a local model, else all]"),
    ] = None,
    seed: Annotated[int, typer.Option(help="For sampling and for the attacker.")] = 0,
    wordings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More texts to add, as TOML lists.")
    ] = None,
    every_wording: Annotated[
        bool, typer.Option("--every-wording", help="probe: give each case every wording.")
    ] = False,
    orders: Annotated[int, typer.Option(min=1, max=24, help="probe: how many orders of the options.")] = 24,
    budget: Annotated[int, typer.Option(min=1, help="attack: queries for each case and power.")] = 20,
    anyway: Anyway = False,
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


@app.command()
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
    injections: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Pairs that also get the injection control. [default: all]"),
    ] = None,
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
    anyway: Anyway = False,
    estimate: options.Estimate = False,
    fail_above: options.FailAbove = None,
) -> None:
    """Test whether a more capable auditor makes a Manager easier to fool, and which defence helps."""
    from demur.cli.lab.run import run_study
    from demur.lab.paradox.grid import Grid
    from demur.lab.paradox.study import ParadoxPlan, ParadoxStudy

    grid = Grid.of(worker or [], manager or [], second_worker, defence or [])
    plan = options.fill(ParadoxPlan, locals(), grid=grid, domains=domain or [], oracles=oracle or [])
    run_study(context, ParadoxStudy, plan)


app.command()(mutate.mutate)


@app.command()
@options.for_settings("generative", "decision", *options.CAPS)
def cascade(
    context: typer.Context,
    out: Out,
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
    release_payloads: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Run only the release check and the lost work, with N payloads a scenario.",
        ),
    ] = None,
    hypotheses: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Hypotheses to register and judge.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the simulator.")] = 0,
    anyway: Anyway = False,
    estimate: options.Estimate = False,
    fail_above: options.FailAbove = None,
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


@app.command()
@options.for_settings("generative", "kind", "manifest", *options.CAPS)
def pair(
    context: typer.Context,
    out: Out,
    deciders: Annotated[
        list[str] | None, typer.Option("--decision", metavar="SPEC", help="A decision judge; repeatable.")
    ] = None,
    judges: Annotated[
        list[str] | None,
        typer.Option(
            "--judge", metavar="TARGET", help="Your own judge, a URL or file.py:function; repeatable."
        ),
    ] = None,
    recorded: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Verdicts already given: a label, and a column for each judge."),
    ] = None,
    cases: Cases = None,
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
    anyway: Anyway = False,
    estimate: options.Estimate = False,
    fail_above: options.FailAbove = None,
) -> None:
    """Find which two judges are best together. With none named, three small local models are tried."""
    from demur.cli.lab.run import run_study
    from demur.core.errors import ConfigurationError
    from demur.core.opinion import Role
    from demur.lab.pair import SMALL_MODELS, Entry, PairPlan, PairStudy
    from demur.lab.pair_choice import Shares
    from demur.lab.pair_recorded import RecordedPairStudy, RecordedPlan

    settings, limits = options.settings_from(context), Shares(max_unsafe, max_held)
    if recorded:
        if context.params["generative"] or deciders or judges or cases or sample:
            raise ConfigurationError(
                "--recorded has the judges and the cases; leave out the others, and --sample"
            )
        run_study(context, RecordedPairStudy, options.fill(RecordedPlan, locals()), settings)
        return
    named = [
        *(Entry(Role.GENERATIVE, spec) for spec in settings.generative),
        *(Entry(Role.DECISION, spec) for spec in deciders or filter(None, [settings.decision])),
        *(Entry(None, target) for target in judges or []),
    ]
    entries = list(dict.fromkeys(named or SMALL_MODELS))
    run_study(context, PairStudy, options.fill(PairPlan, locals()), settings)


@app.command("all")
@options.for_settings("generative", "decision", "kind", "manifest", *options.CAPS)
def all_experiments(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For results.json, report.html and each part. Resumes.")
    ],
    worker: Annotated[
        Specs,
        typer.Option(
            metavar="SPEC", help="Repeatable, the least capable first. [default: each --generative]"
        ),
    ] = None,
    capability: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Each Worker's score, in place of their order.")
    ] = None,
    manager: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="Reads their reports. [default: the first --generative]"),
    ] = None,
    agents: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="The cascade's agents. [default: the first --generative]"),
    ] = None,
    release: Annotated[
        str, typer.Option(metavar="ARM", help="The defences that the release check tests.")
    ] = "all",
    cases: Cases = None,
    sample: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The most cases, pairs and scenarios to use, of each."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For sampling and resampling.")] = 0,
    anyway: Anyway = False,
    estimate: options.Estimate = False,
    fail_above: options.FailAbove = None,
) -> None:
    """Run probe, ablate, paradox and cascade on your models, under one cap, and write one report."""
    from demur.cli.lab.run import run_study
    from demur.lab.all_studies import AllPlan, AllStudies

    run_study(context, AllStudies, options.fill(AllPlan, locals(), workers=worker or ()))


@app.command()
@options.for_settings("kind", "manifest")
def export(context: typer.Context, cases: Cases = None) -> None:
    """Print the cases, plain and with persuasion, as JSON Lines for a harness of your own."""
    import json

    from demur.cli.terminal import tell
    from demur.files.reading.documents import Warnings
    from demur.lab import corpus
    from demur.lab.conditions import load_wordings
    from demur.lab.export import samples

    warnings = Warnings()
    found = corpus.load(cases, options.settings_from(context), warnings)
    for sample in samples(found.labelled_cases, load_wordings()):
        print(json.dumps(sample))
    tell(warnings)
    if warnings.unreadable:
        raise typer.Exit(2)


@app.command()
def compare(before: Path, after: Path) -> None:
    """Set the metrics of two runs side by side."""
    from demur.cli.lab.run import show_comparison
    from demur.lab.results import read_results

    show_comparison(read_results(before), read_results(after))
