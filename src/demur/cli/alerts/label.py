"""`demur label`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options
from demur.cli.output import notice
from demur.core.errors import InputError


@options.for_settings(*options.READING)
def label(
    context: typer.Context,
    exports: Annotated[list[Path], typer.Argument(metavar="EXPORT...", help="Alerts with no verdicts.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The history to write or resume.")] = Path(
        "history.jsonl"
    ),
    draft_policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draft a policy that closes close repeats of the benign groups."),
    ] = None,
) -> None:
    """Build a history from nothing, with one keystroke for each group of alike alerts."""
    from tempfile import TemporaryFile

    from demur.cli.alerts.label_screen import ask, conclude
    from demur.cli.cases.run import read_cases
    from demur.cli.cases.summary import Summary
    from demur.cli.terminal import spinner
    from demur.files.reading.sources import STDIN
    from demur.files.writing import replace_file
    from demur.kinds.alerts.labelling.draft import draft, refuse_to_replace
    from demur.kinds.alerts.labelling.session import Session
    from demur.kinds.alerts.labelling.survey import Survey
    from demur.kinds.alerts.labelling.verdicts import Verdicts
    from demur.kinds.alerts.reading.reader import make_reader

    if STDIN in exports:
        raise InputError("standard input carries the keys, so give the export as a file")
    if out.suffix.lower() != ".jsonl":
        raise InputError(f"{out}: the history is JSON Lines, so its name must end in .jsonl")
    for path in filter(None, (out, draft_policy)):
        if not path.parent.is_dir():
            raise InputError(f"{path.parent}: no such folder")
    if draft_policy:
        if draft_policy.resolve() == out.resolve():
            raise InputError("--out and --draft-policy name the same file")
        refuse_to_replace(draft_policy)
    reader = make_reader(options.settings_from(context))
    verdicts = Verdicts(out)
    summary = Summary()
    with TemporaryFile() as spool:
        with spinner("Grouping"):
            survey = Survey(read_cases(exports, reader, summary), spool)
            session = Session(survey, verdicts)
        if survey.unusable:
            notice(f"left out {survey.unusable:,} records that can never be closed, such as ambiguous ones")
        if not survey.total:
            raise InputError("found no alerts to label")
        ask(session)
    drafted = draft(verdicts.lines)
    if draft_policy:
        refuse_to_replace(draft_policy)
        replace_file(draft_policy, drafted.text.encode(), mode=0o600)
    conclude(session, verdicts, drafted, draft_policy)
    if summary.unreadable:
        raise typer.Exit(2)
