"""Streams files through the gate, telling the user how it is going."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from demur.cli.output import notice
from demur.cli.progress import spinner, tell
from demur.cli.summary import Summary
from demur.core.assessment import Assessment
from demur.core.case import UNKNOWN_FORMAT, Case, Kind
from demur.core.findings import Code
from demur.gate.assembly import assemble
from demur.gate.batching import batches, with_pauses
from demur.gate.parts import Remarks
from demur.gate.promoted import Parts, Promoted
from demur.readers import Notice, Skipped, Unreadable
from demur.readers.interface import CaseReader
from demur.readers.sources import STDIN, name_of
from demur.settings import Settings

_NO_JUDGES = (
    "no history was given, so only an approval, a policy rule or a reviewer's verdict can permit. "
    "To close the routine, add --history FILE with past verdicts, or start with `demur label`.",
    "with no pair of models, only an approval or a policy rule can permit a change; see --generative and --decision.",
)


def run_gate(
    files: list[Path], settings: Settings, deliver: Callable[[Sequence[Assessment]], None], *, quiet: bool
) -> Summary:
    summary = Summary()
    with spinner(redirect_stdout=False, hidden=quiet) as progress:
        task = progress.add_task("Preparing the judges")
        remarks = Remarks()
        promoted = Promoted(settings, Parts(*assemble(settings, remarks)))
        reader, pipeline = promoted.current()
        remarks.notices += promoted.notices
        tell(remarks)
        summary.unreadable += len(remarks.unreadable)
        if pipeline.history.fitted is None and len({seat.family for seat in pipeline.seats}) < 2:
            notice(_NO_JUDGES[settings.kind is Kind.CHANGE])
        gc.freeze()  # What is loaded by now lives for the whole run; the collector need not revisit it.
        if pipeline.models is None:
            gc.set_threshold(2_000_000)  # Without model calls, hardly any cycles are left behind.
        with closing(pipeline):
            cases = read_cases(files, reader, summary)
            live = (
                promoted.current().pipeline.assess(each)
                for each in batches(with_pauses(cases), pipeline.batch_size)
            )
            for assessments in live if STDIN in files else pipeline.assess_all(cases):
                summary.add(assessments)
                deliver(assessments)
                progress.update(task, description=summary.headline())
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
