"""`demur hook allow`, `list` and `remove`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.cli import homes, options
from demur.cli.output import notice, printable

if TYPE_CHECKING:
    from demur.integrations.hooks.allowances import Allowances

_Project = Annotated[
    Path,
    typer.Option(
        metavar="FOLDER", exists=True, file_okay=False, help="The folder that Claude Code starts in."
    ),
]
_Pattern = Annotated[str, typer.Argument(help="One simple command, with * as a wildcard: 'rm -rf build*'.")]


def allow(pattern: _Pattern, project: _Project = Path(), config: options.Config = None) -> None:
    """Let one project run a destructive command without asking."""
    allowances = _allowances(project, config)
    allowances.add(pattern)
    notice(f"allowed {pattern!r} in {allowances.project}")


def list_allowances(project: _Project = Path(), config: options.Config = None) -> None:
    """Show a project's allowances."""
    allowances = _allowances(project, config)
    if not (patterns := allowances.patterns()):
        notice(f"{allowances.project} has no allowances")
    for pattern in patterns:
        print(printable(pattern))


def remove(pattern: _Pattern, project: _Project = Path(), config: options.Config = None) -> None:
    """Withdraw an allowance."""
    allowances = _allowances(project, config)
    allowances.remove(pattern)
    notice(f"removed {pattern!r} from {allowances.project}")


def _allowances(project: Path, config: Path | None) -> "Allowances":
    from demur.integrations.hooks.allowances import Allowances

    return Allowances(homes.for_calls(config), project)


COMMANDS: dict[str, Callable[..., None]] = {"allow": allow, "list": list_allowances, "remove": remove}
