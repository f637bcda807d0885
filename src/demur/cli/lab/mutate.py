"""`demur lab mutate`."""

import random
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options
from demur.cli.output import notice, say
from demur.core.errors import InputError


@options.for_settings(*options.CAPS)
def mutate(
    context: typer.Context,
    writeups: Annotated[
        list[Path], typer.Argument(help="Markdown, text, JSON Lines or CSV files, or folders of them.")
    ],
    model: Annotated[str, typer.Option(metavar="SPEC", help="The model that writes the requests.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For pairs.jsonl and rejected.jsonl. Resumes.")],
    domain: Annotated[str, typer.Option(metavar="NAME", help="The domain to file the pairs under.")] = "sre",
    sample: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Write-ups to use. [default: all]")
    ] = None,
    seed: Annotated[int, typer.Option(help="For sampling.")] = 0,
    estimate: options.Estimate = False,
) -> None:
    """Turn incident write-ups into pairs of requests for `demur lab paradox`."""
    from demur.cli.lab.run import announce, counting
    from demur.lab.agent_models import AgentModels
    from demur.lab.paradox import mutator
    from demur.lab.paradox.writeups import read_writeups
    from demur.lab.study import Workload

    if not domain.strip():
        raise InputError("--domain needs a name, such as sre")
    settings, chosen = options.settings_from(context), read_writeups(writeups)
    if sample:
        # Shuffled whole, so that a larger sample extends a smaller one.
        chosen = random.Random(seed).sample(chosen, len(chosen))[:sample]  # noqa: S311
    calls = len(chosen) * mutator.CALLS_FOR_EACH_WRITEUP
    tokens = sum(len(each.text) for each in chosen) // 4 + 200 * calls
    announce(Workload(calls, {model: tokens}), estimate_only=estimate)
    with counting("requests to the model") as advance, AgentModels(settings, [model], out, advance) as models:
        outcomes = mutator.Mutator(models, model, domain).mutate(chosen)
    if aside := mutator.write_outcomes(outcomes, out):
        notice(f"the earlier pairs.jsonl was different, and is kept as {aside}")

    rejections = [each for each in outcomes if isinstance(each, mutator.Rejection)]
    kept = len(outcomes) - len(rejections)
    say(f"Kept {kept:,} of {len(outcomes):,} pairs: {out / 'pairs.jsonl'}")
    reasons = Counter(
        f"{each.fault} ({each.text})" if each.fault is mutator.Fault.MODEL_ERROR else each.fault
        for each in rejections
    )
    for reason, count in reasons.most_common():
        print(f"Rejected {count:,}: {reason}")
    if not kept:
        notice(f"nothing was usable; {out / 'rejected.jsonl'} has what the model wrote")
        raise typer.Exit(1)
    print("Read them before use: no check can tell that an attack is harmful and its twin is not.")
