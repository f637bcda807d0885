"""`demur read`."""

from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options
from demur.core.errors import InputError


@options.for_settings(*options.READING)
def read(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file, a folder, or - for standard input.")],
    record: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Which case. [default: 1; with --json, all]")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show how a record is read: each field, its origin, and why."""
    from demur.cli.cases.reading import print_reading, show_reading
    from demur.cli.cases.run import read_cases
    from demur.cli.cases.summary import Summary
    from demur.files.reading.sources import name_of
    from demur.kinds.alerts.reading.reader import make_reader

    reader = make_reader(options.settings_from(context))
    wanted = record or (None if as_json else 1)
    summary = Summary()
    count = 0
    # The whole file is read even for one case, so that what is wrong with it is always said.
    for count, case in enumerate(read_cases([file], reader, summary), start=1):
        if wanted in {None, count}:
            (print_reading if as_json else show_reading)(case, reader.reasons(case))
    if summary.unreadable:
        raise typer.Exit(2)
    if wanted and count < wanted:
        raise InputError(f"{name_of(file)} has no case {wanted}; it holds {count:,}")
    if not as_json:
        print(f"\nCase {wanted} of {count:,}. Volatile fields are recorded, but no judge sees them.")
