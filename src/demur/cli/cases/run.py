"""Streams files through the gate, telling the user how it is going."""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from demur.cli.cases.summary import Summary
from demur.cli.output import notice, printable
from demur.cli.terminal import spinner, tell
from demur.core.assessment import Assessment
from demur.core.case import UNKNOWN_FORMAT, Case
from demur.core.findings import Code
from demur.files.reading.documents import Notice, Skipped, Unreadable, Warnings
from demur.files.reading.sources import STDIN, name_of
from demur.gate.batching import Remark, assess_all, assess_at_hand, with_pauses
from demur.gate.builder import build
from demur.gate.pipeline import Pipeline
from demur.gate.promoted import Promoted
from demur.kinds.interface import CaseReader, refuse_unused_lists
from demur.settings import Settings

T = TypeVar("T")


def run_gate(
    files: list[Path], settings: Settings, deliver: Callable[[Sequence[Assessment]], None], *, as_json: bool
) -> Summary:
    refuse_unused_lists(settings)
    if not settings.models:
        gc.set_threshold(2_000_000)  # Without model calls, hardly any cycles are left behind.
    summary = Summary(shown=not as_json)
    quiet = as_json and sys.stdout.isatty()
    with spinner("Preparing the judges", redirect_stdout=False, hidden=quiet) as show_progress:
        warnings = Warnings()
        promoted = Promoted(build(settings, warnings))
        pipeline = promoted.current()
        warnings.notices += promoted.notices
        tell(warnings)
        summary.unreadable += len(warnings.unreadable)
        if pipeline.history.fitted is None and len({info.family for info in pipeline.judges}) < 2:
            notice(pipeline.kind.no_judges)
        gc.freeze()  # What is loaded by now lives for the whole run; the collector need not revisit it.
        with (
            closing(pipeline),
            closing(_assessed(files, promoted.current, pipeline.reader, summary)) as batches,
        ):
            for assessments in batches:
                summary.add(assessments)
                deliver(assessments)
                show_progress(summary.headline())
    return summary


def _assessed(
    files: list[Path], gate: Callable[[], Pipeline], reader: CaseReader, summary: Summary
) -> Generator[list[Assessment], None, None]:
    if STDIN in files:
        yield from assess_all(gate, with_pauses(read_cases(files, reader, summary)))
    else:
        with closing(assess_at_hand(gate, _contents(files, reader))) as results:
            yield from _without_remarks(results, summary)


def read_cases(files: Iterable[Path], reader: CaseReader, summary: Summary) -> Iterator[Case]:
    """The cases in the files. Whatever else is in them is named or counted aloud."""
    return _without_remarks(_contents(files, reader), summary)


def _without_remarks(items: Iterable[T | Remark], summary: Summary) -> Iterator[T]:
    for item in items:
        if isinstance(item, Remark):
            summary.unreadable += item.unreadable
            if item.text:
                notice(item.text)
        else:
            yield item


def _contents(files: Iterable[Path], reader: CaseReader) -> Iterator[Case | Remark]:
    any_records = False
    for path in files:
        skipped: Counter[str] = Counter()
        unrecognised = records = 0
        for item in reader.read(path):
            records += not isinstance(item, Notice)
            if isinstance(item, Case):
                unrecognised += item.format == UNKNOWN_FORMAT and item.findings[0].code is Code.UNKNOWN_FORMAT
                yield item
            elif isinstance(item, Skipped):
                skipped[item.format] += 1
            else:
                yield Remark(printable(str(item)), unreadable=isinstance(item, Unreadable))
        name = printable(name_of(path))
        any_records |= bool(records)
        if not records:
            yield Remark(f"{name}: holds no records")
        for format_name, count in skipped.items():
            yield Remark(f"{name}: skipped {count:,} {format_name} records that are not alerts")
        if unrecognised:
            yield Remark(
                f"{name}: {unrecognised:,} of {records:,} records fit none of the allowed formats "
                f"({', '.join(reader.formats) or 'none'}), so all their fields are untrusted; "
                "see --format and --map"
            )
    if not any_records:
        # An export that failed must not pass for one in which all was well.
        yield Remark("", unreadable=True)
