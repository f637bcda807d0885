"""`demur doctor`."""

import typer

from demur.cli import options
from demur.cli.output import printable


def doctor(
    context: typer.Context,
    kind: options.Kind = None,
    history: options.History = None,
    verdicts: options.Verdicts = None,
    max_miss: options.MaxMiss = None,
    generative: options.Generative = None,
    decision: options.Decision = None,
    protocol: options.Protocol = None,
    timeout: options.Timeout = None,
    approvals: options.Approvals = None,
    policy: options.Policy = None,
    manifest: options.Manifest = None,
    formats: options.Formats = None,
    maps: options.Maps = None,
    config: options.Config = None,
) -> None:
    """Test the whole configuration, models included, and say what is wrong. Exit 1 on a problem."""
    from demur.cli.checks import Health, diagnose

    healthy = True
    for check in diagnose(options.settings_from(context)):
        healthy &= check.health is not Health.PROBLEM
        print(printable(f"{check.health:<8} {check.subject}: {check.detail}"), flush=True)
    raise typer.Exit(0 if healthy else 1)
