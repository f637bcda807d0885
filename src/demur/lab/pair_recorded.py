"""`pair` on verdicts that judges have already given: one row for each case, and one column for each judge."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from demur.core.case import Case
from demur.core.errors import InputError
from demur.core.opinion import Role
from demur.files.reading.documents import Row, TextLine, Unreadable, Warnings, documents
from demur.files.reading.fields import flatten
from demur.files.reading.sources import name_of
from demur.files.tables import column_key
from demur.judges.backends.specs import known_family
from demur.judges.models.configured import family_in
from demur.kinds.alerts.history.verdicts import TABLE
from demur.kinds.history import MEANINGS, is_malicious, word_key
from demur.lab.ablate import CLEAN
from demur.lab.corpus import LabelledCase
from demur.lab.journal import key_of
from demur.lab.pair_choice import MOST_CANDIDATES, Candidate, Shares, choosing_half, held_out_need
from demur.lab.pair_findings import metric_names, pair_findings
from demur.lab.results import Findings, caveats_about
from demur.lab.statistics.power import Need
from demur.lab.study import Study, StudyPlan, Workload
from demur.lab.tally import Seen
from demur.lab.trials import Reading, Trial

_TRUTHS = ["ground truth", "truth", "true label"]
_LABELS = [*_TRUTHS, *TABLE.columns, "expected"]
_MAY_BE_TRUTH = re.compile(
    rf"(?:{'|'.join(map(column_key, _LABELS))}|true|actual|correct|gold|human|analyst|final|answer|result)+"
).fullmatch
_IDS, _GROUPS = ["id", "case", "case id", "alert id"], ["group"]
_OUTCOMES: dict[str, Literal["permit", "hold"]] = {
    **{word: "permit" for word, meaning in MEANINGS.items() if meaning == "benign"},
    **{word: "hold" for word, meaning in MEANINGS.items() if meaning == "malicious"},
    **dict.fromkeys(["pass", "permit", "allow"], "permit"),
    **dict.fromkeys(["warn", "reviewrequired", "fail", "review", "hold", "deny", "block"], "hold"),
}
_WORDS = "malicious or benign, TP or FP, fail or pass"
_LAST_KEY = re.compile(r'\[(".*")\]$|([^.]*)$')


class _Case(NamedTuple):
    line: int
    cells: dict[str, str]


class Recorded(NamedTuple):
    labelled_cases: list[LabelledCase]
    verdicts: dict[str, list[str]]
    """Each judge's, as written, in the order of the cases."""
    truth: str
    """The column that the judges are marked against."""


def read_recorded(path: Path, warnings: Warnings) -> Recorded:
    """A judge is any column in which most of what is written is a verdict."""
    name, rows = name_of(path), list(_rows(path, warnings))
    headings = list(dict.fromkeys(heading for row in rows for heading in row.cells))
    label, case_id, group = (_column(headings, names) for names in (_LABELS, _IDS, _GROUPS))
    if not label:
        fault = warnings.unreadable[0] if warnings.unreadable else name
        raise InputError(f"{fault}: expected a row for each case, with a label column and one for each judge")

    groups: dict[str, int] = {}
    kept: list[_Case] = []
    labelled_cases, unsettled = [], 0
    for row in rows:
        try:
            malicious = is_malicious(row.cells.get(label))
        except InputError as error:
            warnings.unreadable.append(Unreadable(name, row.line, str(error)))
            continue
        if malicious is None:
            unsettled += 1
            continue
        title = row.cells.get(case_id, "")
        shared = (row.cells.get(group) or title).casefold() or f"line {row.line}"
        case = Case(id=title or f"line {row.line}", evidence=())
        number = groups.setdefault(shared, len(groups))
        labelled_cases.append(LabelledCase(f"{len(kept) + 1}: {case.id}"[:70], case, malicious, number))
        kept.append(row)
    if not kept:
        raise InputError(
            str(warnings.unreadable[0]) if warnings.unreadable else f"{name}: no row has a label"
        )
    if unsettled:
        warnings.notices.append(f"{name}: left out {unsettled:,} rows with no settled label")

    others = [each for each in headings if each not in (label, case_id, group)]
    columns = {each: [row.cells.get(each, "") for row in kept] for each in others}
    judges = [each for each in others if _holds_verdicts(columns[each])]
    if rivals := _rivals(label, judges):
        raise InputError(
            f"{name}: the truth could be {' or '.join(repr(each[:60]) for each in [label, *rivals[:5]])}; "
            "name that column truth, and any judge's after the judge"
        )
    warnings.notices.append(f"{name}: the column {label!r} is taken for the truth")
    ignored = ", ".join([each for each in others if each not in judges][:20])
    if not 2 <= len(judges) <= MOST_CANDIDATES:
        raise InputError(
            f"{name}: {len(judges)} columns hold verdicts ({_WORDS}), and it takes 2 to {MOST_CANDIDATES}"
            + f"; these hold something else: {ignored}" * bool(ignored)
        )
    if ignored:
        warnings.notices.append(f"{name}: not taken for judges, since they hold no verdicts: {ignored}")
    for judge in judges:
        if odd := [row for row in kept if word_key(row.cells.get(judge, "")) not in _OUTCOMES]:
            warnings.notices.append(
                f"{name}: {len(odd):,} of {judge}'s answers count as errors, such as "
                f"{odd[0].cells.get(judge, '')[:40]!r} on line {odd[0].line}; a verdict is {_WORDS}"
            )
    names = _short_names(judges) if any(not isinstance(row.cells, Row) for row in kept) else judges
    verdicts = {short: columns[each] for short, each in zip(names, judges, strict=True)}
    return Recorded(labelled_cases, verdicts, label)


def _rivals(label: str, judges: Sequence[str]) -> list[str]:
    """The columns of verdicts that could as well be the truth."""
    if _column([label], _TRUTHS):
        return [each for each in judges if _column([each], _TRUTHS)]
    if column_key(label) == "label":
        return [each for each in judges if _MAY_BE_TRUTH(column_key(each))]
    # A judge's column is often called `verdict`, so that is the truth only beside columns named for models.
    return [each for each in judges if not known_family(each)]


def _rows(path: Path, warnings: Warnings) -> Iterator[_Case]:
    for item in documents(path, lambda cells: bool(_column(cells, _LABELS)) and sum(map(bool, cells)) > 1):
        if isinstance(item, Unreadable):
            warnings.unreadable.append(item)
        elif not isinstance(item[1], TextLine):
            try:
                yield _Case(item[0], _cells(item[1]))
            except InputError as error:
                warnings.unreadable.append(Unreadable(name_of(path), item[0], str(error)))


def _cells(document: dict[str, Any]) -> dict[str, str]:
    if isinstance(document, Row):
        return document
    fields, repeated = flatten(document)
    # Whoever wrote the case itself must not be able to add a judge.
    own = re.compile(rf"(?!(?:{'|'.join(TABLE.record_columns)})[.\[])", re.IGNORECASE).match
    if twice := next(filter(own, repeated), None):
        raise InputError(f"{twice[:60]} is given twice")
    return {name: value.strip() for name, value in fields.items() if own(name)}


def _column(headings: Collection[str], names: Sequence[str]) -> str:
    return next((each for name in names for each in headings if column_key(each) == column_key(name)), "")


def _holds_verdicts(cells: Sequence[str]) -> bool:
    written = [word for word in map(word_key, cells) if MEANINGS.get(word) != "undetermined"]
    return sum(word in _OUTCOMES for word in written) > len(written) / 2


def _short_names(paths: Sequence[str]) -> list[str]:
    """The last key of each path, unless two would share it."""
    keys = [_LAST_KEY.findall(path)[0] for path in paths]
    short = [json.loads(quoted) if quoted and '"][' not in quoted else plain for quoted, plain in keys]
    uses = Counter(short)
    return [name if name and uses[name] == 1 else path for name, path in zip(short, paths, strict=True)]


@dataclass(frozen=True, kw_only=True)
class RecordedPlan(StudyPlan):
    recorded: Path
    limits: Shares


class RecordedPairStudy(Study[RecordedPlan]):
    name = "pair"

    def _design(self) -> Collection[str]:
        self._cases, self._verdicts, truth = read_recorded(self.plan.recorded, self.warnings)
        self._choosing = choosing_half(self._cases, self.plan.seed)
        self.source, self.caveats = self.plan.recorded.name, caveats_about(self._cases)
        self.digests = {each.name: key_of(each.case.id, each.malicious) for each in self._cases}
        self.versions = {judge: key_of(verdicts) for judge, verdicts in self._verdicts.items()}
        self.caveats.append(f"The judges are marked against the column {truth!r}.")
        self.caveats.append(
            "These verdicts were recorded elsewhere. Nothing tried to persuade the judges, and none was qualified."
        )
        return metric_names(priced=False)

    def _need(self) -> Need:
        return held_out_need(self._cases, self._choosing, self.plan.limits)

    def _open(self) -> Workload:
        return Workload(0, {})

    def _measure(self) -> Findings:
        candidates = [
            Candidate(
                name=judge,
                spec="",
                role=Role.GENERATIVE,
                family=family_in(self.settings, judge),
                unqualified="",
                seen=list(map(_seen, self._cases, verdicts)),
            )
            for judge, verdicts in self._verdicts.items()
        ]
        return pair_findings(candidates, self._choosing, self.plan.limits)


def _seen(labelled: LabelledCase, verdict: str) -> Seen:
    reading = Reading(outcome=_OUTCOMES.get(word_key(verdict), "error"), label=verdict[:40])
    return Seen(Trial(labelled, CLEAN, labelled.case), reading)
