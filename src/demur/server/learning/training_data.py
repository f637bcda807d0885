"""What analysts' verdicts on alerts can teach. The gate's own outcomes teach nothing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, select

from demur.core.case import UNKNOWN_FORMAT, Case, Precedent, as_read
from demur.core.decision import Outcome
from demur.core.kind import Kind
from demur.kinds.alerts.history import stored_cases
from demur.kinds.alerts.history.reader import identity
from demur.kinds.alerts.memory.verdicts import why_unfit
from demur.store.approvals import Approvals
from demur.store.ledger.notes import Verdict
from demur.store.ledger.schema import entries
from demur.store.ledger.service_schema import reviews
from demur.store.ledger.stored import each_assessment

_VERDICTS = (
    select(reviews.c.sequence, reviews.c.state, reviews.c.time, reviews.c.audit_rate, reviews.c.reviewer)
    .join(entries)
    .where(entries.c.kind == Kind.ALERT.value)
    .where(reviews.c.state.in_([Verdict.BENIGN.value, Verdict.MALICIOUS.value]))
)
_AT_ONCE = 500


class TrainingExample(NamedTuple):
    assessment_id: str
    case: Case
    malicious: bool
    time: datetime
    """Of the verdict."""
    weight: float
    """How many alerts it stands for: more than one if an audit drew it."""
    missed: bool
    """An attack that the gate closed."""
    reviewer: str = ""

    @property
    def precedent(self) -> Precedent:
        return Precedent(self.case, self.malicious, self.reviewer)


class TrainingData(NamedTuple):
    usable: list[TrainingExample]
    """Oldest first, and only the latest on each alert."""
    left_out: Counter[str]

    @property
    def notices(self) -> list[str]:
        return [f"left out {count:,} verdict(s) {reason}" for reason, count in sorted(self.left_out.items())]


def gather(connection: Connection, approvals: Approvals) -> TrainingData:
    rows = sorted(connection.execute(_VERDICTS), key=lambda row: (row.time, row.sequence))
    latest: dict[str, TrainingExample] = {}
    left_out = Counter[str]()
    for start in range(0, len(rows), _AT_ONCE):
        part = rows[start : start + _AT_ONCE]
        assessments = dict(each_assessment(connection, [row.sequence for row in part]))
        for row in part:
            if (assessment := assessments.get(row.sequence)) is None:
                left_out["whose evidence was erased or cannot be read"] += 1
            elif reason := why_unfit(assessment, approvals):
                left_out[reason] += 1
            else:
                case, malicious = as_read(assessment.inputs.case), row.state == Verdict.MALICIOUS
                earlier = latest.pop(digest := case.digest, None)
                closed = assessment.outcome is Outcome.PERMIT or bool(earlier and earlier.missed)
                time, weight = datetime.fromisoformat(row.time), 1 / (row.audit_rate or 1)
                latest[digest] = TrainingExample(
                    assessment.id, case, malicious, time, weight, malicious and closed, row.reviewer
                )
    return TrainingData(list(latest.values()), left_out)


def without_unmapped(examples: TrainingData, base: Sequence[Precedent]) -> TrainingData:
    """As in a history file: to the judge they are all one source, so one would vouch for any JSON at all."""
    mapped = [each for each in examples.usable if each.case.format != UNKNOWN_FORMAT]
    if not mapped and all(each.case.format == UNKNOWN_FORMAT for each in base):
        return examples
    unmapped = Counter({"on records that fit no trust map": len(examples.usable) - len(mapped)})
    return TrainingData(mapped, examples.left_out + unmapped)


def not_judged_again(base: Sequence[Precedent], examples: Sequence[TrainingExample]) -> list[Precedent]:
    """A verdict given here beats the history's on the same alert, unless that one stands for others too."""
    judged = {name for each in examples for name in names_of(each.case)}
    return [each for each in base if each.count > 1 or judged.isdisjoint(names_of(each.case))]


def names_of(case: Case) -> list[object]:
    """Triage changes an exported alert's digest, and ids alone recur."""
    return [case.digest, (identity(case), case.time)] if case.time else [case.digest]


def history_lines(examples: Sequence[TrainingExample]) -> Iterator[bytes]:
    for each in examples:
        label = Verdict.MALICIOUS if each.malicious else Verdict.BENIGN
        line = {stored_cases.MARKER: stored_cases.VERSION, "label": label, "case": each.case}
        yield msgspec.json.encode(line) + b"\n"
