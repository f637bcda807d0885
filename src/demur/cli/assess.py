"""`demur assess`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options


class FailOn(StrEnum):
    REVIEW = "review"
    DENY = "deny"


def assess(
    context: typer.Context,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="May be gzipped; - is standard input.")
    ],
    kind: options.Kind = None,
    history: options.History = None,
    verdicts: options.Verdicts = None,
    max_miss: options.MaxMiss = None,
    new_rules: options.NewRules = None,
    generative: options.Generative = None,
    decision: options.Decision = None,
    protocol: options.Protocol = None,
    exhaustive: options.Exhaustive = None,
    robustness: options.Robustness = None,
    mask_secrets: options.MaskSecrets = None,
    timeout: options.Timeout = None,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    approvals: options.Approvals = None,
    policy: options.Policy = None,
    formats: options.Formats = None,
    maps: options.Maps = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
    as_json: options.Json = False,
    top: Annotated[int, typer.Option(min=0, metavar="N", help="How many groups of held cases to show.")] = 15,
    fail_on: Annotated[
        FailOn | None, typer.Option(help="Exit 1 if any case has this outcome or a stricter one.")
    ] = None,
) -> None:
    """Decide each record: permit, review or deny."""
    from demur.cli.run import run_gate
    from demur.core.hearing import Outcome

    summary = run_gate(files, options.settings_from(context), as_json=as_json)
    if not as_json:
        summary.show(top)
    if summary.unreadable:
        raise typer.Exit(2)
    failing = {None: [], FailOn.DENY: [Outcome.DENY], FailOn.REVIEW: [Outcome.DENY, Outcome.REVIEW]}[fail_on]
    if any(summary.outcomes[outcome] for outcome in failing):
        raise typer.Exit(1)
