"""What several commands draw with rich, which is slow to import: progress, headings, sections and tables."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from demur.cli.output import notice, printable
from demur.core.decision import Outcome
from demur.files.reading.documents import Warnings

_COLOURS = {Outcome.PERMIT: "green", Outcome.REVIEW: "yellow", Outcome.DENY: "red"}


@contextmanager
def spinner(
    doing: str, *, redirect_stdout: bool = True, hidden: bool = False
) -> Iterator[Callable[[str], None]]:
    """On standard error. It yields a function that changes what it says."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    disable = hidden or not console.is_terminal
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=redirect_stdout, disable=disable
    ) as progress:
        task = progress.add_task(doing)
        yield lambda doing: progress.update(task, description=doing)


def tell(warnings: Warnings) -> None:
    for each in (*warnings.unreadable, *dict.fromkeys(warnings.notices)):
        notice(str(each))


def plain_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def outcome_heading(outcome: Outcome, title: str, count: int = 1) -> Text:
    times = f" x{count:,}" if count > 1 else ""
    return Text.assemble((outcome.upper(), f"bold {_COLOURS[outcome]}"), times, "  ", (title, "bold"))


def show_section(console: Console, title: str, lines: Iterable[str]) -> None:
    if body := [f"  {printable(line)}" for line in lines]:
        console.print(Text(f"\n{printable(title)}", style="bold"))
        console.print(Text("\n".join(body)), soft_wrap=True)


def new_table(heading: str, *columns: str, wrap: bool = True) -> Table:
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(heading, overflow="fold")
    for title in columns:
        table.add_column(title, justify="right", overflow="fold" if wrap else "ellipsis", no_wrap=not wrap)
    return table
