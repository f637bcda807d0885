"""What a long command says on standard error while it works."""

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from demur.cli.output import notice
from demur.files.reading.documents import Warnings


def spinner(*, redirect_stdout: bool = True, hidden: bool = False) -> Progress:
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    disable = hidden or not console.is_terminal
    return Progress(
        *columns, console=console, transient=True, redirect_stdout=redirect_stdout, disable=disable
    )


def tell(warnings: Warnings) -> None:
    for each in (*warnings.unreadable, *dict.fromkeys(warnings.notices)):
        notice(str(each))
