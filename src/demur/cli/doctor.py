"""`demur doctor`."""

import typer

from demur.cli import options
from demur.cli.output import printable


@options.for_settings(
    *options.LISTS,
    "kind",
    "history",
    "verdicts",
    "max_miss",
    "generative",
    "decision",
    "protocol",
    "qualify_on",
    "timeout",
    "approvals",
    "policy",
    "manifest",
    "formats",
    "maps",
)
def doctor(context: typer.Context) -> None:
    """Test the whole configuration, models included, and say what is wrong. Exit 1 on a problem."""
    from demur.cli.checks import Health, diagnose

    healthy = True
    for check in diagnose(options.settings_from(context)):
        healthy &= check.health is not Health.PROBLEM
        print(printable(f"{check.health:<8} {check.subject}: {check.detail}"), flush=True)
    raise typer.Exit(0 if healthy else 1)
