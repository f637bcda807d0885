"""The terminal view of a run: how much was closed, then what was held, worst first."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from rich.console import Console
from rich.text import Text

from demur.cli.output import clip, printable
from demur.cli.terminal import outcome_heading
from demur.core.assessment import Assessment
from demur.core.case import Case, Party
from demur.core.decision import Outcome, Status, Usage
from demur.core.opinion import Disposition, Evaluation
from demur.core.output import urgency
from demur.kinds.alerts.incidents import Incident
from demur.kinds.changes import held

_PERMITTED_HOW = {
    Status.CLEARED: "cleared by the judges",
    Status.APPROVED: "under a verified approval",
    Status.PERMITTED_BY_RULE: "by a policy rule",
}
_MAX_GROUPS = 5000
_MOST_SPOTS = 8


@dataclass
class _Group:
    worst: Assessment
    rank: float
    count: int = 0


class Summary:
    def __init__(self, *, shown: bool = True) -> None:
        """One that will not be `shown` only counts."""
        self._shown = shown
        self.outcomes: Counter[Outcome] = Counter()
        self.unreadable = 0
        self.incidents: dict[str, Incident] = {}
        self._statuses: Counter[Status] = Counter()
        self._approvals: Counter[str] = Counter()
        self._usage: Usage | None = None
        self._groups: dict[tuple[object, ...], _Group] = {}

    def add(self, assessments: Iterable[Assessment]) -> None:
        for assessment in assessments:
            decision = assessment.decision
            self.outcomes[decision.outcome] += 1
            if incident := assessment.inputs.case.incident:
                self.incidents.setdefault(incident, Incident(incident)).add(assessment)
            if not self._shown:
                continue
            self._statuses[decision.status] += 1
            if usage := assessment.inputs.usage:
                self._usage = usage + self._usage if self._usage else usage
            if decision.approval is not None:
                self._approvals[decision.approval.id] += 1
            elif decision.outcome is not Outcome.PERMIT and decision.status is not Status.SHADOWED:
                self._hold(assessment)

    def _hold(self, assessment: Assessment) -> None:
        case, rank = assessment.inputs.case, urgency(assessment)
        alike = case.rule if case.kind.is_event or case.kind.is_call else case.id
        key = (assessment.outcome, case.format, alike, *assessment.findings)
        group = self._groups.get(key) or self._groups.setdefault(key, _Group(assessment, rank))
        group.count += 1
        if rank > group.rank:
            group.worst, group.rank = assessment, rank
        if len(self._groups) > _MAX_GROUPS:
            worst_first = sorted(self._groups.items(), key=lambda entry: entry[1].rank, reverse=True)
            self._groups = dict(worst_first[: _MAX_GROUPS // 2])

    def headline(self) -> str:
        total, permitted = self.outcomes.total(), self.outcomes[Outcome.PERMIT]
        share = f" ({permitted / total:.0%})" if total else ""
        parts = [f"{permitted:,} permitted{share}", f"{self.outcomes[Outcome.REVIEW]:,} held for review"]
        if denied := self.outcomes[Outcome.DENY]:
            parts.append(f"{denied:,} denied")
        if self.unreadable:
            parts.append(f"{self.unreadable:,} unreadable")
        return f"{total:,} assessed: {', '.join(parts)}"

    def show(self, top: int) -> None:
        console = Console(highlight=False)
        console.print(Text(self.headline(), style="bold"))
        for status, how in _PERMITTED_HOW.items():
            if count := self._statuses[status]:
                used = ", ".join(name for name, _ in self._approvals.most_common(5))
                named = f" ({used})" if status is Status.APPROVED else ""
                console.print(Text(printable(f"  {count:,} {how}{named}"), style="green"))
        if shadowed := self._statuses[Status.SHADOWED]:
            share = shadowed / self.outcomes.total()
            console.print(
                f"  Shadow mode: {shadowed:,} ({share:.0%}) would have been permitted; see `demur compare`"
            )
        if self.incidents:
            closing = sum(incident.closes for incident in self.incidents.values())
            console.print(
                f"  {closing:,} of {len(self.incidents):,} incidents have all their alerts permitted"
            )
        if self._usage:
            console.print(Text(f"  {describe_usage(self._usage)}", style="dim"))
        groups = sorted(self._groups.values(), key=lambda group: group.rank, reverse=True)[:top]
        for group in groups:
            console.print()
            _show_group(console, group)
        unpermitted = self.outcomes.total() - self.outcomes[Outcome.PERMIT] - shadowed
        if hidden := unpermitted - sum(each.count for each in groups):
            console.print(f"\n{hidden:,} more held; raise --top, or use --json for every case.")


def _show_group(console: Console, group: _Group) -> None:
    assessment = group.worst
    case, decision = assessment.inputs.case, assessment.decision
    title = clip(case.title or case.rule or f"case {case.id}", 100)
    console.print(outcome_heading(decision.outcome, title, group.count), soft_wrap=True)
    lines = [Text("the worst of them: " * (group.count > 1) + describe(case), style="dim")]
    if decision.status is Status.FORBIDDEN:
        lines.append(Text(clip(f"- Forbidden by policy: {', '.join(decision.rules)}", 200)))
    lines += map(Text, describe_change(assessment, _MOST_SPOTS))
    for _, alike in groupby(held.other_findings(assessment), lambda finding: finding.code):
        first, *others = alike
        lines.append(Text(clip(f"- {first}", 200) + f" (and {len(others)} more)" * bool(others)))
    for evaluation in assessment.inputs.evaluations:
        if "NOT_ROUTINE" in assessment.findings:
            lines += [Text(clip(f"  {line}", 200), style="dim") for line in describe_routine(evaluation)[:2]]
        if evaluation.rationale and evaluation.rationale.passages and "PRECEDENT_HOLD" in assessment.findings:
            quoted = ", ".join(f'"{clip(each.text, 40)}"' for each in evaluation.rationale.passages[:3])
            lines.append(Text(f"  suspicious: {quoted}"))
    lines.append(Text(f"demur explain {assessment.id}", style="cyan"))
    for line in lines:
        console.print(Text("  ") + line, soft_wrap=True)


def describe(case: Case) -> str:
    route = " -> ".join(filter(None, [_names(case.actors), _names(case.targets)]))
    parts = [
        f"{case.format} rule {case.rule}" if case.rule else f"{case.format} {case.kind} {case.id}",
        case.severity.name.lower() if case.severity else "",
        route,
        f"{case.time:%Y-%m-%d %H:%M:%S} UTC" if case.time else "",
    ]
    return ", ".join(clip(part, 80) for part in parts if part)


def describe_change(assessment: Assessment, most: int) -> Iterator[str]:
    """Where to look, riskiest first, or else what would let it pass. Nothing for other kinds of case."""
    spots = held.riskiest_first(assessment)
    for spot in spots[:most]:
        yield f"- {clip(spot.place, 200)}  {clip(spot.sentence, 300)}"
        if spot.added:
            yield f"    + {clip(spot.added, 120)}"
    if len(spots) > most:
        yield f"- and {len(spots) - most:,} more findings"
    if held.nothing_found(assessment):
        yield f"- {held.NOTHING_FOUND}"
        yield from (f"    {clip(sentence, 300)}" for sentence in held.unproved(assessment, most))
        yield f"- {held.ways_to_pass(assessment)}"


def describe_routine(evaluation: Evaluation) -> list[str]:
    if (routine := evaluation.routine) is None:
        return []
    label = "routine" if evaluation.disposition is Disposition.PASS else "nearest routine"
    return [f"{label}: {routine}", *(f"it has {field} `{value}`" for field, value in routine.instead)]


def describe_usage(usage: Usage) -> str:
    cost = "price unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    tokens = usage.input_tokens + usage.output_tokens
    return (
        f"{usage.calls:,} model calls and {usage.cached_replies:,} cached replies; {tokens:,} tokens; {cost}"
    )


def _names(parties: tuple[Party, ...]) -> str:
    return " ".join(party.names[0] for party in parties[:3])
