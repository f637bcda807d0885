"""`demur read`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from demur.cli import options


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


def read(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file, a folder, or - for standard input.")],
    record: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Which case. [default: 1; with --json, all]")
    ] = None,
    formats: options.Formats = None,
    maps: options.Maps = None,
    timezone: options.Timezone = None,
    dates: Annotated[
        DateOrder | None, typer.Option(help="How to read 03/04/2026. [default: as the table's dates show]")
    ] = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show how a record is read: each field, its origin, and why."""
    from demur.cli.reading import print_reading, show_reading
    from demur.cli.run import read_cases
    from demur.cli.summary import Summary
    from demur.core.errors import InputError
    from demur.readers import Reader
    from demur.readers.sources import name_of

    settings = options.settings_from(context)
    reader = Reader(
        kind=settings.kind,
        formats=settings.formats or None,
        maps=settings.maps,
        zone=settings.timezone,
        day_first=None if dates is None else dates is DateOrder.DAY_FIRST,
    )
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
