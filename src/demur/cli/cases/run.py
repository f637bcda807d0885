"""Streams files through the gate, telling the user how it is going."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from demur.cli.cases.summary import Summary
from demur.cli.output import notice
from demur.cli.terminal import spinner, tell
from demur.core.assessment import Assessment
from demur.core.case import UNKNOWN_FORMAT, Case
from demur.core.findings import Code
from demur.files.reading.documents import Notice, Skipped, Unreadable, Warnings
from demur.files.reading.sources import STDIN, name_of
from demur.gate.batching import assess_all, with_pauses
from demur.gate.builder import build
from demur.gate.promoted import Promoted
from demur.kinds.interface import CaseReader, refuse_unused_lists
from demur.settings import Settings


def run_gate(
    files: list[Path], settings: Settings, deliver: Callable[[Sequence[Assessment]], None], *, quiet: bool
) -> Summary:
    refuse_unused_lists(settings)
    summary = Summary()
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
        if pipeline.models is None:
            gc.set_threshold(2_000_000)  # Without model calls, hardly any cycles are left behind.
        with closing(pipeline):
            cases, live = read_cases(files, pipeline.reader, summary), STDIN in files
            for assessments in assess_all(
                promoted.current, with_pauses(cases) if live else cases, at_hand=not live
            ):
                summary.add(assessments)
                deliver(assessments)
                show_progress(summary.headline())
    return summary


def read_cases(files: Iterable[Path], reader: CaseReader, summary: Summary) -> Iterator[Case]:
    """The cases in the files. Whatever else is in them is named or counted aloud."""
    any_records = False
    for path in files:
        skipped: Counter[str] = Counter()
        unrecognised = records = 0
        for item in reader.read(path):
            if isinstance(item, Notice):
                notice(str(item))
                continue
            records += 1
            if isinstance(item, Unreadable):
                summary.unreadable += 1
                notice(str(item))
            elif isinstance(item, Skipped):
                skipped[item.format] += 1
            else:
                unrecognised += item.format == UNKNOWN_FORMAT and item.findings[0].code is Code.UNKNOWN_FORMAT
                yield item
        name = name_of(path)
        any_records |= bool(records)
        if not records:
            notice(f"{name}: holds no records")
        for format_name, count in skipped.items():
            notice(f"{name}: skipped {count:,} {format_name} records that are not alerts")
        if unrecognised:
            notice(
                f"{name}: {unrecognised:,} of {records:,} records fit none of the allowed formats "
                f"({', '.join(reader.formats) or 'none'}), so all their fields are untrusted; "
                "see --format and --map"
            )
    if not any_records:
        summary.unreadable += 1  # An export that failed must not pass for one in which all was well.
