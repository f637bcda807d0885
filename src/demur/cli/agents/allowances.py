"""`demur hook allow`, `list`, `remove` and `draft`."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from demur.cli import homes, options
from demur.cli.output import notice, printable
from demur.core.errors import InputError

if TYPE_CHECKING:
    from demur.integrations.hooks.allowances import Allowances

_Project = Annotated[
    Path,
    typer.Option(metavar="FOLDER", exists=True, file_okay=False, help="The folder that the agent starts in."),
]
_Pattern = Annotated[
    str | None, typer.Argument(help="One simple command, with * as a wildcard: 'just deploy *'.")
]
_Host = Annotated[str | None, typer.Option(metavar="NAME", help="A host to which data may be sent.")]
_Secret = Annotated[
    str | None, typer.Option(metavar="NAME=HOST", help="A credential, and a host that may see it.")
]
_Path = Annotated[str | None, typer.Option(metavar="PATTERN", help="Files that may be written: '~/notes/*'.")]
_Tool = Annotated[str | None, typer.Option(metavar="NAME", help="A tool, such as 'mcp__docs__*'.")]


def _change(
    context: typer.Context,
    pattern: _Pattern = None,
    host: _Host = None,
    secret: _Secret = None,
    path: _Path = None,
    tool: _Tool = None,
    project: _Project = Path(),
    config: options.Config = None,
) -> None:
    """`allow` lets one project do something without asking, and `remove` takes that back."""
    named = {"": pattern, "--host ": host, "--secret ": secret, "--path ": path, "--tool ": tool}
    given = [option + value.strip() for option, value in named.items() if value is not None]
    if len(given) != 1:
        raise InputError("give one command, or one of --host, --secret, --path and --tool")
    allowances = _allowances(project, config)
    if context.info_name == "allow":
        allowances.add(given[0])
        notice(f"allowed {given[0]!r} in {allowances.project}")
    else:
        allowances.remove(given[0])
        notice(f"removed {given[0]!r} from {allowances.project}")


def list_allowances(project: _Project = Path(), config: options.Config = None) -> None:
    """Show a project's allowances."""
    allowances = _allowances(project, config)
    if not (patterns := allowances.patterns()):
        notice(f"{allowances.project} has no allowances")
    for pattern in patterns:
        print(printable(pattern))


def draft(project: _Project = Path(), config: options.Config = None) -> None:
    """Print the allowances that would have spared the calls which --observe noted. It grants none."""
    from demur.kinds.actions.bounds import as_arguments

    allowances, log = _allowances(project, config), homes.for_calls(config) / "claude-code-observed.jsonl"
    if not log.exists():
        raise InputError("nothing has been observed yet; install the hook with --observe, and work as usual")
    counts, incurable, granted = Counter[str](), 0, set(allowances.patterns())
    with log.open(encoding="utf-8", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                entry = json.loads(line)
                if entry.get("project") and Path(entry["project"]).resolve() == allowances.project:
                    cures = [
                        each for each in entry["allowances"] if entry["would"] == "ask" and each.isprintable()
                    ]
                    counts.update(set(cures) - granted)
                    incurable += not cures
            except (ValueError, KeyError, TypeError, AttributeError):
                notice(f"{log}, line {number}: not an observed call, so it was left out")
    for allowance, count in counts.most_common():
        print(f"demur hook allow {as_arguments(allowance)}  # {count} call{'s' * (count != 1)}")
    notice(
        "the agent chose these; run only those that you agree with" if counts else "there is nothing to allow"
    )
    if incurable:
        notice(f"{incurable:,} other call(s) were denied, or have no allowance; {log} gives the reasons")


def _allowances(project: Path, config: Path | None) -> "Allowances":
    from demur.integrations.hooks.allowances import Allowances

    return Allowances(homes.for_calls(config), project)


COMMANDS: dict[str, Callable[..., None]] = {
    "allow": _change,
    "list": list_allowances,
    "remove": _change,
    "draft": draft,
}
